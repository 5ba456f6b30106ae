"""`judgments`: what the suite's judge finds of each reply and each transcript.

Answers are cached, so running the step again pays only for those that are missing.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from voice_eval_pipeline.analysis.expectations import conversation_expectations, expectations_of
from voice_eval_pipeline.analysis.outcomes import GREETING, WHOLE_CONVERSATION, agents_words, reply_words
from voice_eval_pipeline.analysis.results import error_of
from voice_eval_pipeline.errors import BudgetRefused, VoiceEvalError
from voice_eval_pipeline.judge.client import Answer, Judge
from voice_eval_pipeline.judge.endpoints import Endpoint, open_endpoint
from voice_eval_pipeline.judge.intent_entity import verdict_or_question
from voice_eval_pipeline.judge.rubrics import (
    CONVERSATION,
    INTENT_ENTITY,
    REPLY,
    MeaningVerdict,
    Question,
    ReplyVerdict,
    Rubric,
    pose,
)
from voice_eval_pipeline.judge.tables import sample_of
from voice_eval_pipeline.languages import language_name
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.records.turn import Conversation, Measured, TurnKey
from voice_eval_pipeline.steps.run import Run, file_version
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, children
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.store.retention import expire_with
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.judge import JudgeSettings

Found = TypeVar("Found", bound=msgspec.Struct)


class Judgments(Record, kw_only=True):
    """One capture's judgments. They quote its words, so they are private and expire with them."""

    # For each `judge` expectation: the turn, the statement, and whether it is true of the reply.
    replies: list[tuple[TurnKey, str, ReplyVerdict]] = msgspec.field(default=[], name="verdicts")
    # Whether a transcript kept the caller's intent and entities.
    meanings: dict[Question, Answer[MeaningVerdict]] = {}
    # Why answers are missing. These quote no one.
    problems: list[str] = []
    over_budget: bool = False
    # The version of the capture and the judge that they are of. Earlier releases did not store it.
    source: str | None = None

    def meaning(self, run: Run, case: Case, measured: Measured) -> MeaningVerdict | None:
        """The judgment of a turn's transcript. None if there is none."""
        asked = _meaning_question(run, case, measured)
        return self.meanings.get(asked, Answer()).verdict if isinstance(asked, str) else asked


def judgments(run: Run, languages: Collection[str]) -> dict[str, Judgments]:
    """Asks the judge, and stores its answers by language. A failure is stored too, and is not raised."""
    if not (settings := run.file.suite.judge):
        return {}
    captures = {code: each.capture for code, each in run.sources(languages).items() if each.capture.has_text}
    found = {code: Judgments(source=_source(run, capture)) for code, capture in captures.items()}
    statements: list[tuple[str, TurnKey, str, Question]] = []
    transcripts: list[tuple[str, Question]] = []
    for code, capture in captures.items():
        for conversation in capture.conversations():
            case = run.cases[conversation.key.case_id]
            statements += ((code, *each) for each in _statements(run, case, conversation))
            for measured in conversation.turns:
                if isinstance(asked := _meaning_question(run, case, measured), str):
                    transcripts.append((code, asked))

    for rubric in (REPLY, CONVERSATION):
        own = [
            each for each in statements if (each[1].turn == WHOLE_CONVERSATION) == (rubric is CONVERSATION)
        ]
        answers = _ask(run, settings, rubric, [(code, asked) for code, *_, asked in own], found)
        for code, key, statement, question in own:
            if verdict := answers[question].verdict:
                found[code].replies.append((key, statement, verdict))
    meanings = _ask(run, settings, INTENT_ENTITY, transcripts, found)
    for code, question in transcripts:
        found[code].meanings[question] = meanings[question]
    for code, capture in captures.items():
        write_record(_path(capture), found[code], private=True)
    return found


def stored_judgments(run: Run, capture: Capture) -> Judgments:
    """The capture's judgments. They are empty if another judge made them, or the turns have since changed."""
    stored = read_judgments(capture) if run.file.suite.judge else Judgments()
    return stored if stored.source is None or stored.source == _source(run, capture) else Judgments()


def read_judgments(capture: Capture) -> Judgments:
    """As they were last stored, whichever judge made them."""
    return read_record(_path(capture), Judgments) or Judgments()


def judgments_version(run: Run, capture: Capture) -> str | None:
    """Changes whenever the judgments that apply to the capture do."""
    if not run.file.suite.judge:
        return None
    return digest(
        _source(run, capture), file_version(_path(capture)), run.file.suite.output.include_transcripts
    )


def suite_judge(run: Run, settings: JudgeSettings) -> Judge:
    """The judge, with the suite's cache and a ledger account of the batch's own. It contacts no one."""
    try:
        endpoint = open_endpoint(settings, run.file.path.parent)
    except VoiceEvalError:
        if not run.checked.fixture_lacks_text:
            raise
        # A replay without text has no question to ask, and runs where there are no keys.
        endpoint = Endpoint(settings.base_url or "", settings.model or "", lambda: "")
    store = run.batch.store
    return Judge(endpoint, settings, store.workspace, store.judge_cache, f"{run.batch.account}/judge")


def _ask(
    run: Run,
    settings: JudgeSettings,
    rubric: Rubric[Found],
    asked: Iterable[tuple[str, Question]],
    found: dict[str, Judgments],
) -> dict[Question, Answer[Found]]:
    """Asks for all languages at once, so that `max_calls` caps them together. Notes problems in `found`."""
    languages = {question: code for code, question in asked}
    if not languages:
        return {}
    try:
        judge = suite_judge(run, settings)
        cached = set(children(run.batch.store.judge_cache))
        for code, source in run.sources(set(languages.values())).items():
            entries = (judge.cache_path(rubric, each) for each in languages if languages[each] == code)
            expire_with(source.capture, set(entries) - cached)
        answers = judge.ask(rubric, languages).by_question
    except VoiceEvalError as error:
        refusal = Answer[Found](problem=str(error), out_of_budget=isinstance(error, BudgetRefused))
        answers = dict.fromkeys(languages, refusal)
    for question, answer in answers.items():
        judged = found[languages[question]]
        judged.over_budget |= answer.out_of_budget
        if answer.problem and answer.problem not in judged.problems:
            judged.problems.append(answer.problem)
    return answers


def _statements(run: Run, case: Case, conversation: Conversation) -> Iterator[tuple[TurnKey, str, Question]]:
    """Each statement that a reply, the greeting or the whole is held to, with its question."""
    language, words = language_name(case.language), agents_words(conversation)

    def about_reply(caller: str, reply: str, statement: str) -> Question:
        return pose(language=language, caller=caller, context=case.context, reply=reply, statement=statement)

    for measured in conversation.turns:
        turn, reply = case.turn(measured.turn.key.turn, measured.turn.answer), reply_words(measured)
        # The reference, not the transcript, so that a reply is judged once however the caller was heard.
        caller = turn.text or turn.reference if turn.is_said else measured.spoken.said
        for each in expectations_of(turn, run.file.suite):
            if each.key == "judge" and reply and not measured.turn.error:
                yield measured.turn.key, each.item, about_reply(caller, reply, each.item)
    for each in () if conversation.has_failed else conversation_expectations(case):
        if each.key == "judge" and each.place.startswith("greeting.") and words[0]:
            yield replace(conversation.key, turn=GREETING), each.item, about_reply("", words[0], each.item)
        elif each.key == "judge" and each.place.startswith("outcome.") and any(words) and None not in words:
            asked = pose(
                language=language,
                context=case.context,
                dialogue=_dialogue(case, conversation),
                statement=each.item,
            )
            yield replace(conversation.key, turn=WHOLE_CONVERSATION), each.item, asked


def _dialogue(case: Case, conversation: Conversation) -> str:
    """As JSON, so that nothing that either side said can pass for another line."""
    lines: list[dict[str, object]] = [{"agent": conversation.greeting}] if conversation.greeting else []
    for measured in conversation.turns:
        spoken, turn = measured.spoken, case.turn(measured.turn.key.turn, measured.turn.answer)
        lines.append({"caller": turn.reference or spoken.said or spoken.transcript or "(not known)"})
        for call in spoken.tool_calls:
            result = (turn.tool_results or {}).get(call.name)
            lines.append({"tool": call.name, "arguments": call.arguments, "result": result})
        lines.append({"agent": spoken.response or ""})
    return msgspec.json.encode(lines).decode()


def _meaning_question(run: Run, case: Case, measured: Measured) -> MeaningVerdict | Question | None:
    """None for a transcript that is not judged. One that needs no judge gets its judgment at once."""
    key = measured.turn.key
    if not (run.file.suite.judge and run.file.suite.output.include_transcripts):
        return None
    said = case.turn(key.turn, measured.turn.answer)
    if error_of(measured, said) or not (measured.turn.transcript and said.has_reference):
        return None
    return verdict_or_question(
        sample_of(said.reference, measured.spoken.transcript, case.language, case.context)
    )


def _source(run: Run, capture: Capture) -> str:
    return digest(run.capture_version(capture), run.file.suite.judge and run.file.suite.judge.model_name)


def _path(capture: Capture) -> Location:
    return capture.private / "verdicts.json"
