"""Expectations in a run: the judge's verdicts on its replies, which are paid for once and then kept."""

from collections import defaultdict
from collections.abc import Iterator

from voice_eval_pipeline.analysis.expectations import (
    expectations_of,
    has_expectations,
    reply_words,
)
from voice_eval_pipeline.errors import BudgetRefused, VoiceEvalError
from voice_eval_pipeline.judge.client import Judge, JudgeUsage
from voice_eval_pipeline.judge.endpoints import Endpoint, open_endpoint
from voice_eval_pipeline.judge.rubrics import REPLY, Question, ReplyVerdict, pose
from voice_eval_pipeline.languages import language_name
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, remove
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.suite.judge import JudgeSettings

JUDGED_REPLIES = "judged_replies.json"


class JudgedReplies(Record):
    """What judging took, or the reason why it did not start."""

    effort: JudgeUsage | None = None
    refusal: str | None = None
    over_budget: bool = False

    @property
    def problems(self) -> list[str]:
        return [self.refusal] if self.refusal else list(self.effort.problems if self.effort else ())


class _Verdicts(Record):
    """Of one capture. They quote its replies, so they are private and expire."""

    # With the sentence that each is about.
    verdicts: list[tuple[TurnKey, str, ReplyVerdict]]


def suite_judge(run: Run, settings: JudgeSettings) -> Judge:
    """With the suite's cache, and a ledger account of the batch's own. Contacts no one."""
    try:
        endpoint = open_endpoint(settings, run.file.path.parent)
    except VoiceEvalError:
        if not run.checked.fixture_lacks_text:
            raise
        # A replay without text has no question to ask, and runs where there are no keys.
        endpoint = Endpoint(settings.base_url or "", settings.model or "", lambda: "")
    store = run.batch.store
    return Judge(endpoint, settings, store.workspace, store.judge_cache, f"{run.batch.account}/judge")


def judge_replies(run: Run) -> None:
    """Comes before `aggregates`. Whatever goes wrong leaves expectations unchecked."""
    settings = run.file.suite.judge
    if not (settings and has_expectations(run.file.suite, "judge")):
        return
    captures = [source.capture for source in run.sources().values() if source.capture.has_text]
    asked = [list(_questions(run, capture)) for capture in captures]
    try:
        answers = suite_judge(run, settings).ask(REPLY, (question for each in asked for *_, question in each))
        verdicts = {question: answer.verdict for question, answer in answers.by_question.items()}
        judged = JudgedReplies(answers.effort, over_budget=answers.effort.out_of_budget)
    except VoiceEvalError as error:
        verdicts, judged = {}, JudgedReplies(refusal=str(error), over_budget=isinstance(error, BudgetRefused))
    for capture, questions in zip(captures, asked, strict=True):
        found = [(key, sentence, verdict) for key, sentence, q in questions if (verdict := verdicts.get(q))]
        if _Verdicts(found) != _read(capture):
            remove(capture.records_path)
            write_record(_path(capture), _Verdicts(found), private=True)
    write_record(run.batch.folder / JUDGED_REPLIES, judged)


def judged_replies(run: Run) -> JudgedReplies:
    return read_record(run.batch.folder / JUDGED_REPLIES, JudgedReplies) or JudgedReplies()


def verdicts_on(capture: Capture) -> dict[tuple[TurnKey, str], ReplyVerdict]:
    """By turn and sentence."""
    return {(key, sentence): verdict for key, sentence, verdict in _read(capture).verdicts}


def judges_reasonings(run: Run, capture: Capture) -> dict[TurnKey, dict[str, str]]:
    """By turn and place."""
    cases = {case.id: case for case in run.file.cases_by_language[capture.language]}
    found: defaultdict[TurnKey, dict[str, str]] = defaultdict(dict)
    for (key, sentence), verdict in verdicts_on(capture).items():
        for place, _, item in expectations_of(cases[key.case_id].turn(key.turn), run.file.suite):
            if item == sentence:
                found[key][place] = verdict.reasoning
    return found


def _questions(run: Run, capture: Capture) -> Iterator[tuple[TurnKey, str, Question]]:
    cases = {case.id: case for case in run.file.cases_by_language[capture.language]}
    for measured in capture.sealed_turns():
        key = measured.turn.key
        case, reply = cases[key.case_id], reply_words(measured)
        turn = case.turn(key.turn)
        # The reference, not the transcript, so that a reply is judged once however the caller was heard.
        known = {"caller": turn.text or turn.reference, "context": case.context}
        for _, kind, sentence in expectations_of(turn, run.file.suite):
            if kind == "judge" and reply and not measured.turn.error:
                yield (
                    key,
                    sentence,
                    pose(language=language_name(case.language), **known, reply=reply, statement=sentence),
                )


def _read(capture: Capture) -> _Verdicts:
    return read_record(_path(capture), _Verdicts) or _Verdicts([])


def _path(capture: Capture) -> Location:
    return capture.private / "verdicts.json"
