"""`raw_stage_timings`: holds the conversations. Conversations on disk are not held again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain, islice, product, starmap, zip_longest
from typing import TYPE_CHECKING

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from voice_eval_pipeline.agents.attempt import Attempt, Stops, not_attempted
from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.servers import stage_servers
from voice_eval_pipeline.analysis.results import error_of
from voice_eval_pipeline.callers.caller import Job, Utterance
from voice_eval_pipeline.callers.callers import Callers
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.errors import Unreported, VoiceEvalError
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.records.report import timestamp
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.records.turn import BackendAnswer, CaptureHeader, Conversation, TurnKey
from voice_eval_pipeline.steps.budget_projection import require_within_budget
from voice_eval_pipeline.steps.case_records import AT_ONCE, scored_meanwhile
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.suite_config import CheckedSuite, fixture_of
from voice_eval_pipeline.store.batches import measuring_alone
from voice_eval_pipeline.store.capture import Capture, StoredVoices
from voice_eval_pipeline.store.files import remove
from voice_eval_pipeline.store.speech_ends import speech_end_ms
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.case import CaseTurn, Clip, Place
from voice_eval_pipeline.suite.expectations import Backend
from voice_eval_pipeline.suite.fixture import Fixture

if TYPE_CHECKING:
    from voice_eval_pipeline.budget.ledger import Account

# Told the turns done and the turns asked for. It may be called from any thread.
Progress = Callable[[int, int], None]


def raw_stage_timings(
    run: Run, languages: Sequence[str], progress: Progress = lambda *_: None, *, retry_failed: bool = False
) -> None:
    """Holds these languages' conversations, and stores them. A vendor's failure is recorded, not raised.

    `retry_failed` holds the failed conversations again.
    """
    require_within_budget(run.file, run.projection)
    _refuse_changed_suite(run, languages)
    if run.file.suite.judge and not run.checked.fixture_lacks_text:
        from voice_eval_pipeline.judge.endpoints import open_endpoint

        # A missing key is found before anything is paid for.
        open_endpoint(run.file.suite.judge, run.file.path.parent)
    if run.file.suite.mode == "mock":
        _replay(run, languages, run.checked.take_fixture())
    else:
        with measuring_alone(run.batch, languages):
            _measure(run, languages, progress, retry_failed)


def _refuse_changed_suite(run: Run, languages: Sequence[str]) -> None:
    begun = (code for code in languages if run.batch.capture(code).header())
    if changed := [code for code in begun if not run.checked.fits(run.batch, code)]:
        raise VoiceEvalError(
            f"{run.batch.id} cannot be resumed: the audio, settings or endpoints of {', '.join(changed)} "
            "have changed since it started; undo the change, or start a new run"
        )


def _begin(run: Run, languages: Sequence[str]) -> None:
    run.batch.save()
    remove(run.batch.outcome_path)
    for capture in map(run.batch.capture, languages):
        if capture.header() is None:
            header = CaptureHeader(
                batch=run.batch.id,
                language=capture.language,
                mode=run.file.suite.mode,
                fingerprint=run.checked.fingerprints[capture.language],
                started_at=timestamp(),
                endpoints=run.checked.endpoints,
            )
            capture.begin(header)


def jobs_of(checked: CheckedSuite, workspace: Workspace, languages: Sequence[str]) -> Iterator[Job]:
    """The jobs, with languages and variants interleaved so that the time of day favours none of them."""
    file, clips = checked.file, checked.clips

    @cache
    def detected(clip: Clip) -> float | None:
        return speech_end_ms(workspace, file.resolve(clip.path), clip.stretch, clips[clip].sha256)

    def utterance(place: Place, turn: CaseTurn) -> Utterance:
        if not turn.audio:
            return Utterance(turn, place)
        clip = turn.clip
        ends = detected(clip) if turn.speech_end_ms is None else turn.speech_end_ms
        return Utterance(turn, place, clips[clip].seconds, ends)

    rows = list(zip_longest(*(file.cases_by_language[language] for language in languages)))
    variants = list(file.variants)
    for repetition, (place, row) in product(range(1, file.suite.execution.repetitions + 1), enumerate(rows)):
        leader = (repetition - 1 + place) % len(variants)
        order = variants[leader:] + variants[:leader]
        for case, condition, variant in product(filter(None, row), file.conditions, order):
            script = list(starmap(utterance, case.script))
            answers = [utterance(each.id, each) for each in case.answers] if case.answers else ()
            yield Job(TurnKey(case.id, repetition, variant, condition), case, script, answers)


def _replay(run: Run, languages: Sequence[str], fixture: Fixture) -> None:
    """Plays the fixture. That costs nothing to repeat, so it keeps no journal and touches no ledger."""
    _begin(run, languages)
    stops, callers = Stops(), Callers(run.file.suite, fixture=fixture)
    repetitions = run.file.suite.execution.repetitions

    def kept(job: Job, attempt: Attempt, capture: Capture) -> Conversation:
        if cause := stops.of(job):
            return not_attempted(job, cause)
        if cause := attempt.stop_cause:
            stops[Stops.scope(job, cause)] = cause
        for log in attempt.logs:
            capture.keep_audio(log.key, log.audio)
        return attempt.conversation()

    def parts(capture: Capture) -> Iterator[list[Conversation]]:
        remaining = jobs_of(run.checked, run.workspace, [capture.language])
        while jobs := list(islice(remaining, AT_ONCE)):
            attempts = _replay_together(run.agent, jobs, callers, fixture)
            yield [kept(job, attempts[job.key], capture) for job in jobs]
            # A large fixture is freed as it is played. The last case may have more jobs to come.
            for job in jobs:
                if job.key.repetition == repetitions and job.case is not jobs[-1].case:
                    fixture.cases.pop(job.case.id, None)

    has_backends = bool(_backends(run))
    for capture in map(run.batch.capture, languages):
        if has_backends:
            capture.seal(chain.from_iterable(parts(capture)))
            _ask_backends(run, capture)
        else:
            capture.seal(scored_meanwhile(run, capture.language, parts(capture)))


def _replay_together(
    agent: Agent, jobs: Sequence[Job], callers: Callers, fixture: Fixture
) -> dict[TurnKey, Attempt]:
    """The last attempt at each job. Replays never wait, so they take turns here without an event loop."""
    attempts: dict[TurnKey, Attempt] = {}

    def replay(job: Job) -> Iterator[None]:
        while True:
            attempt = attempts[job.key] = Attempt(job, callers)
            try:
                yield from agent.replay(attempt, fixture.entry).__await__()
            except Fault as fault:
                attempt.fail(fault)
                if fault.retryable and len(job.earlier_errors) < agent.file.suite.execution.retries:
                    job = attempt.next_job()
                    continue
            return

    for waits in zip_longest(*map(replay, jobs)):
        assert not any(waits), "a replay never waits"
    return attempts


def _measure(run: Run, languages: Sequence[str], progress: Progress, retry_failed: bool) -> None:
    captures = {language: run.batch.capture(language) for language in languages}
    # A list, so that every end of speech is found before the first clock starts.
    jobs = list(jobs_of(run.checked, run.workspace, languages))
    kept = {key: each for capture in captures.values() for key, each in capture.kept().items()}
    to_repair = {code for code, capture in captures.items() if retry_failed or capture.is_under_repair}
    pending = list(
        filter(None, (_left_to_do(job, kept.get(job.key), job.case.language in to_repair) for job in jobs))
    )
    del kept
    asked = sum(job.min_turns for job in jobs)
    if (backends := _backends(run)) and run.file.suite.mode == "live":
        from voice_eval_pipeline.measure.backend import backend_request

        # A missing secret is found before anything is paid for.
        list(map(backend_request, backends))
    done = asked - sum(job.min_turns for job in pending)
    progress(done, asked)
    stops = Stops()
    if pending:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.measure.processes import Work, hold_conversations
        from voice_eval_pipeline.providers.clients import live_addresses

        agent, account = run.agent, account_of(run)
        if run.file.suite.mode == "live":
            # A missing key is found before anything is paid for.
            live_addresses(agent.transcribers.values())
        with stage_servers(run.file, [*agent.stages, *agent.caller_stages]) as servers:
            new_session = agent.sessions(
                Clips(run.file, run.checked.clips, StoredVoices(run.batch.store.judge_cache)), servers
            )
            simulates = run.file.suite.mode == "simulated" and any(job.case.is_adaptive for job in pending)
            callers = Callers(run.file.suite, servers.addresses, fixture_of(run.file) if simulates else None)
            # A ledger that cannot be used refuses the run while nothing has been spent.
            run.workspace.ledger.balance(account.name)
            work = Work(agent, new_session, callers, run.workspace, account, captures)
            _begin(run, languages)
            for language in {job.case.language for job in pending if job.is_repair}:
                captures[language].begin_repair()
            with _after_spending():
                stops = hold_conversations(work, pending, lambda turns: progress(done + turns, asked))
    with _after_spending() if pending else nullcontext():
        for language, capture in captures.items():
            # Sealing again would start its text's retention anew.
            if not capture.is_finished:
                own, on_disk = (job for job in jobs if job.case.language == language), capture.kept()
                capture.seal(on_disk.get(job.key) or _untried(job, stops.of(job)) for job in own)
            if backends:
                _ask_backends(run, capture)


def _ask_backends(run: Run, capture: Capture) -> None:
    """Asks about each conversation that has no answer from the backend that the suite names now."""
    from voice_eval_pipeline.measure.backend import ask_backend, backend_of, is_answered

    fixture = fixture_of(run.file) if run.file.suite.mode != "live" else None
    for conversation in capture.conversations() if capture.has_text else ():
        backend = backend_of(run.cases[conversation.key.case_id], conversation)
        if backend and fixture and (body := fixture.conversation(conversation.key).backend) is not UNSET:
            capture.keep_backend_answer(conversation, BackendAnswer("", msgspec.json.encode(body).decode()))
        elif (
            backend
            and not fixture
            and conversation.call_id
            and not is_answered(backend, conversation.backend)
        ):
            capture.keep_backend_answer(conversation, ask_backend(backend, conversation))


def _backends(run: Run) -> list[Backend]:
    return [case.outcome.backend for case in run.file.suite.cases if case.outcome and case.outcome.backend]


def account_of(run: Run) -> "Account":
    """The ledger's account for all that the run's conversations and their transcripts cost."""
    from voice_eval_pipeline.budget.ledger import Account

    suite = run.file.suite
    return Account(
        run.batch.account, suite.execution.budget_inr, suite.mode == "live", run.workspace.daily_cap_inr
    )


def _left_to_do(job: Job, kept: Conversation | None, retry_failed: bool) -> Job | None:
    """The job with the errors of its earlier attempts, or None if it need not be held again."""
    if kept is None:
        return job
    for measured in kept.turns:
        error = error_of(measured, job.case.turn(measured.turn.key.turn, measured.turn.answer))
        if error and (retry_failed or not kept.is_finished):
            # Hearing nothing is found to be a failure only in scoring, so no attempt has recorded it.
            errors = measured.turn.attempt_errors + ([] if measured.turn.error else [error])
            # An attempt that never began has no turn with events, and nothing that was said in it.
            said = [replace(kept, earlier=[])] if kept.turns[0].turn.events else []
            is_repair = kept.is_finished or measured.turn.repaired
            return replace(job, earlier_errors=errors, earlier=[*kept.earlier, *said], is_repair=is_repair)
    return None


def _untried(job: Job, stopped_by: TurnError | None) -> Conversation:
    assert stopped_by, "only a stopped run leaves a conversation untried"
    return not_attempted(job, stopped_by)


@contextmanager
def _after_spending() -> Iterator[None]:
    """Turns a refusal into an incomplete run, since exit code 2 promises that nothing was spent."""
    try:
        yield
    except (VoiceEvalError, OSError) as error:
        raise Unreported(f"{error}\nFinished turns are kept: run again with --resume.") from None
