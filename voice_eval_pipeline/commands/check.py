"""`voice-eval check`: one short turn through each distinct part of an agent, paid for from one budget."""

from collections.abc import Iterator
from dataclasses import replace
from uuid import uuid4

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.interface import Probe, Session
from voice_eval_pipeline.agents.log import Attempt, Job
from voice_eval_pipeline.analysis.results import score_turn
from voice_eval_pipeline.budget.budget import Budget
from voice_eval_pipeline.budget.ledger import Account
from voice_eval_pipeline.errors import BudgetRefused, InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.measure.loop import run_measuring
from voice_eval_pipeline.measure.runner import Runner
from voice_eval_pipeline.records.result import Record, TurnError
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, score_transcript
from voice_eval_pipeline.steps.budget_projection import project
from voice_eval_pipeline.steps.raw_stage_timings import jobs_of
from voice_eval_pipeline.steps.suite_config import CheckedSuite
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.case import Case, CaseTurn

# The turn is complete, but nobody would say that the agent works.
FAILING_FLAGS = {"no_response": "the agent did not answer", "reply_silent": "the reply is silent"}
FIXES = {
    Kind.AUTH: "check the key, and that it is for this address",
    Kind.QUOTA: "add credit to the account",
    Kind.SERVER: "try again later",
    Kind.TRANSPORT: "check the address, and any proxy or firewall on the way",
    Kind.TIMEOUT: "check the address, or raise execution.timeout_seconds",
    Kind.PROTOCOL: "check that the address is that of this provider's API",
    Kind.EMPTY: "check the model and the language",
}


class ProbeResult(Record):
    name: str
    # None when it works.
    problem: str | None = None
    fix: str | None = None
    # The vendor's own words, where they cannot quote a caller or the suite allows that.
    detail: str | None = None
    # What is worth knowing though it works.
    notes: list[str] = []
    # False when it was refused before any call.
    tried: bool = True
    spent_inr: float = 0.0


def probe_agent(checked: CheckedSuite, workspace: Workspace) -> Iterator[ProbeResult]:
    """Leaves nothing behind but its spend in the ledger."""
    file, suite = checked.file, checked.file.suite
    if suite.mode == "mock":
        raise InvalidInput(file.path, "is in mock mode, which calls no one; check it with `mode: live`")
    probes = [(probe, _alone(checked, probe)) for probe in checked.agent.probes(_shortest_turn(checked))]
    projected_inr = sum(project(each).total_inr for _, each in probes)
    if projected_inr > (budget_inr := suite.execution.budget_inr):
        raise BudgetRefused(
            f"{suite.name}: the check's projected ₹{projected_inr:,.2f} is over the budget of "
            f"₹{budget_inr:,.2f}, so nothing was sent; raise execution.budget_inr"
        )
    name, live = f"{file.key}/check-{uuid4().hex}", suite.mode == "live"
    for probe, alone in probes:
        yield _try(probe, alone, workspace, Account(name, budget_inr, live, workspace.daily_cap_inr))


def _shortest_turn(checked: CheckedSuite) -> Case:
    """As a case of its own. One with words in it is best, and then one that opens a conversation."""

    def rank(each: tuple[Case, int, CaseTurn]) -> tuple[bool, bool, bool, float]:
        case, place, turn = each
        wordless = turn.has_reference and not turn.reference
        return not turn.audio, wordless, place > 0, checked.seconds(case)[place]

    turns = ((case, *each) for case in checked.file.suite.cases for each in enumerate(case.conversation))
    case, _, turn = min(turns, key=rank)
    turn = turn.model_copy(update=dict.fromkeys(("interrupt_after_ms", "backchannel_after_ms", "expect")))
    return (
        case.model_copy(update={"turns": (turn,)}) if case.turns else case.model_copy(update={"expect": None})
    )


def _alone(checked: CheckedSuite, probe: Probe) -> CheckedSuite:
    once = probe.suite.execution.model_copy(update={"repetitions": 1, "retries": 0})
    suite = probe.suite.model_copy(
        update={"execution": once, "conditions": (), "judge": None, "expect": None}
    )
    file = replace(checked.file, suite=suite)
    return replace(checked, file=file)


def _try(probe: Probe, checked: CheckedSuite, workspace: Workspace, account: Account) -> ProbeResult:
    agent, kept, attempts = checked.agent, list[Measured](), list[Attempt]()
    (job,) = jobs_of(checked, workspace, checked.file.languages)
    try:
        with agent.serve(Clips(checked.file, checked.clips)) as new_session:
            runner = Runner(
                agent,
                lambda: _Watched(new_session(), attempts),
                Budget(workspace.ledger, account),
                lambda _, turns, __: kept.extend(turns),
                alone=True,
            )
            run_measuring(runner.run([job], [0]))
    except VoiceEvalError as error:
        return ProbeResult(probe.name, str(error), tried=bool(attempts))
    charges = (agent.charges(job.key.variant, log.usage) for attempt in attempts for log in attempt.logs)
    finding = ProbeResult(probe.name, tried=bool(attempts), spent_inr=round(sum(c.spend for c in charges), 6))
    failure, detail = runner.stopped_by, None
    if kept:
        (measured,) = kept
        heard = TranscriptPair(
            job.turns[0].stated.reference, measured.spoken.transcript, job.case.language, (), ()
        )
        row = score_turn(measured, score_transcript(heard), job.case, agent, {})
        failure, detail = row.error, measured.spoken.error_detail
        if fault := attempts and attempts[-1].check_fault:
            failure, detail = fault.recorded(None), fault.detail
        finding.problem = next((FAILING_FLAGS[flag] for flag in row.flags if flag in FAILING_FLAGS), None)
        finding.notes = [flag.replace("_", " ") for flag in row.flags if flag not in FAILING_FLAGS]
        if row.cost and row.cost.estimated:
            finding.notes.append("the server did not count its tokens, so costs will be estimates")
    if failure:
        finding.problem, finding.fix = failure.message, _fix(failure)
        finding.detail = detail or None if probe.is_public or probe.suite.output.include_transcripts else None
    return finding


def _fix(failure: TurnError) -> str | None:
    """Some messages end with their own."""
    return None if ";" in failure.message else FIXES.get(Kind(failure.type))


class _Watched(Session):
    """Notes each attempt, since a fault in transcribing a reply is in none of its turns."""

    def __init__(self, session: Session, attempts: list[Attempt]) -> None:
        self._session, self._attempts = session, attempts

    async def prepare(self, job: Job) -> None:
        await self._session.prepare(job)

    async def converse(self, attempt: Attempt) -> None:
        self._attempts.append(attempt)
        await self._session.converse(attempt)

    async def finish(self, attempt: Attempt) -> None:
        await self._session.finish(attempt)

    async def aclose(self) -> None:
        await self._session.aclose()
