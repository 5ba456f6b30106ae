"""`voice-eval check`: one short turn through each distinct part of an agent, paid for from one budget."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from uuid import uuid4

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import Agent, Probe
from voice_eval_pipeline.agents.servers import stage_servers
from voice_eval_pipeline.analysis.aggregates import aggregate
from voice_eval_pipeline.analysis.frame import frame_of, with_case_numbers
from voice_eval_pipeline.analysis.gates import apply_gates
from voice_eval_pipeline.analysis.results import score_conversations
from voice_eval_pipeline.budget.ledger import Account, Budget
from voice_eval_pipeline.callers.caller import Job, hello
from voice_eval_pipeline.callers.callers import Callers
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.errors import BudgetRefused, InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.measure.loop import run_measuring
from voice_eval_pipeline.measure.runner import Runner
from voice_eval_pipeline.measure.transcribing import Speech, Transcriber
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.report import Gate
from voice_eval_pipeline.records.result import Record, Result, TurnError
from voice_eval_pipeline.records.turn import Conversation, SpeechKey, Transcript
from voice_eval_pipeline.reports.gate_lines import describe_gate
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, score_transcript
from voice_eval_pipeline.steps.budget_projection import project
from voice_eval_pipeline.steps.raw_stage_timings import jobs_of
from voice_eval_pipeline.steps.suite_config import CheckedSuite
from voice_eval_pipeline.store.capture import with_transcripts
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.case import Case, CaseTurn
from voice_eval_pipeline.suite.expectations import Expect
from voice_eval_pipeline.suite.file import SuiteFile

# Plainer words for two of the gates that a turn may fail.
FLAG_PROBLEMS = {"no_response_rate": "the agent did not answer", "reply_silent_rate": "the reply is silent"}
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
    """Tries each part of the agent once. It leaves nothing behind but its spend in the ledger."""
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
    """The suite's shortest turn, as a case. One with words is best, then one that opens a conversation."""

    def rank(each: tuple[Case, int, CaseTurn]) -> tuple[bool, bool, bool, float]:
        _, place, turn = each
        wordless = turn.has_reference and not turn.reference
        return (
            not turn.audio,
            wordless or bool(turn.silence_ms),
            place > 0,
            checked.clips[turn.clip].seconds if turn.audio else 0.0,
        )

    cases = checked.file.suite.cases
    turns = [(case, *each) for case in cases for each in enumerate(case.all_turns) if each[1].is_said]
    case, _, turn = min(turns, key=rank) if turns else (cases[0], 0, CaseTurn(text=hello(cases[0].language)))
    turn = turn.model_copy(update=dict.fromkeys(("interrupt_after_ms", "backchannel_after_ms", "expect")))
    if case.is_single_turn:
        return case.model_copy(update={"expect": None, "greeting": None, "outcome": None})
    return case.model_copy(
        update={"turns": (turn,), "answers": (), "goal": "", "greeting": None, "outcome": None}
    )


def _alone(checked: CheckedSuite, probe: Probe) -> CheckedSuite:
    once = probe.suite.execution.model_copy(update={"repetitions": 1, "retries": 0})
    suite = probe.suite.model_copy(
        update={"execution": once, "conditions": (), "judge": None, "expect": None}
    )
    alone = replace(checked, file=replace(checked.file, suite=suite))
    forbidden, (variant,) = probe.suite.expect and probe.suite.expect.never_says, alone.file.variants
    if forbidden and not alone.agent.why_uncheckable(variant, "never_says", forbidden):
        suite = suite.model_copy(update={"expect": Expect(never_says=forbidden)})
    return replace(checked, file=replace(checked.file, suite=suite))


def _try(probe: Probe, checked: CheckedSuite, workspace: Workspace, account: Account) -> ProbeResult:
    agent, spent_before = checked.agent, workspace.ledger.balance(account.name).total_inr
    (job,) = jobs_of(checked, workspace, checked.file.languages)
    kept: list[tuple[Conversation, Attempt | None]] = []
    transcripts: dict[SpeechKey, Transcript] = {}
    try:
        with stage_servers(
            checked.file, [*agent.stages, *agent.caller_stages, *agent.transcribers.values()]
        ) as servers:
            new_session = agent.sessions(Clips(checked.file, checked.clips), servers)
            budget = Budget(workspace.ledger, account)
            runner = Runner(
                agent,
                new_session,
                Callers(checked.file.suite),
                budget,
                lambda _, *held: kept.append(held),
                alone=True,
            )
            run_measuring(runner.run([job], [0]))
            if replies := list(_replies(agent, job, kept, transcripts)):
                run_measuring(Transcriber(agent, servers, Budget(workspace.ledger, account)).run(replies))
    except VoiceEvalError as error:
        return ProbeResult(probe.name, str(error), tried=bool(kept))
    spent_inr = workspace.ledger.balance(account.name).total_inr - spent_before
    finding = ProbeResult(
        probe.name, tried=any(attempt for _, attempt in kept), spent_inr=round(spent_inr, 6)
    )
    failure, detail = runner.stops.of(job), None
    for conversation, _ in kept:
        (measured,) = with_transcripts(conversation, transcripts.get).turns
        pair = TranscriptPair(
            job.script[0].stated.reference, measured.spoken.transcript, job.case.language, (), ()
        )
        (row,) = score_conversations(
            [(conversation, iter([score_transcript(pair)]))], {job.case.id: job.case}, agent, {}
        )
        failure, detail = row.error, measured.spoken.error_detail
        if problem := next((each.problem for each in transcripts.values() if each.problem), None):
            failure, detail = problem, problem.detail or None
        failed = [] if failure else _failed_gates(row, checked.file)
        # One clip says too little about accuracy to fail on it.
        accuracy = [
            gate for gate in failed if FIGURES[gate.figure or ""].metric.against not in ((), ("expect",))
        ]
        problems = (
            FLAG_PROBLEMS.get(g.figure or "") or describe_gate(g) for g in failed if g not in accuracy
        )
        finding.problem = "; ".join(problems) or None
        allowed = (flag for flag in row.flags if all(gate.figure != f"{flag}_rate" for gate in failed))
        finding.notes = [*(flag.replace("_", " ") for flag in allowed), *map(describe_gate, accuracy)]
        if row.cost and row.cost.estimated:
            finding.notes.append("the server did not count its tokens, so costs will be estimates")
    if failure:
        finding.problem, finding.fix = failure.message, _fix(failure)
        finding.detail = detail or None if probe.is_public or probe.suite.output.include_transcripts else None
    return finding


def _failed_gates(row: Result, file: SuiteFile) -> list[Gate]:
    """The suite's gates that a run of only this turn would fail."""
    (frame,) = with_case_numbers(frame_of([row]))
    return [
        gate for gate in apply_gates(file, aggregate(frame, file), subset=True) if gate.status == "failed"
    ]


def _replies(
    agent: Agent,
    job: Job,
    kept: list[tuple[Conversation, Attempt | None]],
    into: dict[SpeechKey, Transcript],
) -> Iterator[Speech]:
    """The agent's speech, which is transcribed from memory."""
    language = agent.languages(job.key.variant, job.case).voice
    for conversation, attempt in kept:
        for number, sound in attempt.speech.items() if attempt else ():
            key = conversation.speech_keys[number]
            yield Speech(key, language, "", partial(copy, sound), partial(into.__setitem__, key))


def _fix(failure: TurnError) -> str | None:
    """What to do about it, unless its message already says so."""
    return None if ";" in failure.message else FIXES.get(Kind(failure.type))
