"""`raw_stage_timings`: the one step that spends money. Conversations on disk are not held again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain, product, zip_longest

from msgspec.structs import replace

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.log import Attempt, Job, JobTurn, not_attempted
from voice_eval_pipeline.analysis.results import error_of
from voice_eval_pipeline.errors import Unreported, VoiceEvalError
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.records.report import timestamp
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.records.turn import CaptureHeader, Measured, TurnKey
from voice_eval_pipeline.steps.budget_projection import require_within_budget
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.scoring import begin_scoring
from voice_eval_pipeline.steps.suite_config import CheckedSuite, fixture_of
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import remove
from voice_eval_pipeline.store.locks import measuring_alone
from voice_eval_pipeline.store.speech_ends import speech_end_ms
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.case import CaseTurn, Clip
from voice_eval_pipeline.suite.fixture import Fixture

# Told the turns done and the turns asked for. It may be called from any thread.
Progress = Callable[[int, int], None]


def raw_stage_timings(
    run: Run, languages: Sequence[str], progress: Progress = lambda *_: None, *, retry_failed: bool = False
) -> None:
    """Vendor failures are recorded, not raised. `retry_failed` holds the failed conversations again."""
    require_within_budget(run.file, run.projection)
    _refuse_changed_suite(run, languages)
    if run.file.suite.judge and not run.checked.fixture_lacks_text:
        from voice_eval_pipeline.judge.endpoints import open_endpoint

        # A missing key is found before anything is paid for.
        open_endpoint(run.file.suite.judge, run.file.path.parent)
    if run.file.suite.mode == "mock":
        _replay(run, languages, fixture_of(run.file))
    else:
        with measuring_alone(run.batch, languages):
            _measure(run, languages, progress, retry_failed)


def _refuse_changed_suite(run: Run, languages: Sequence[str]) -> None:
    headers = filter(None, (run.batch.capture(language).header() for language in languages))
    if changed := [h.language for h in headers if h.fingerprint != run.checked.fingerprints[h.language]]:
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
    """Languages and variants take turns, and each variant leads in turn, so the time of day favours none."""
    file, clips = checked.file, checked.clips

    @cache
    def detected(clip: Clip) -> float | None:
        return speech_end_ms(workspace, file.resolve(clip.path), clip.stretch, clips[clip].sha256)

    def job_turn(key: TurnKey, turn: CaseTurn) -> JobTurn:
        if not turn.audio:
            return JobTurn(key, turn, 0.0, None)
        ends = detected(turn.clip) if turn.speech_end_ms is None else turn.speech_end_ms
        return JobTurn(key, turn, clips[turn.clip].seconds, ends)

    rows = list(zip_longest(*(file.cases_by_language[language] for language in languages)))
    variants = list(file.variants)
    for repetition, (place, row) in product(range(1, file.suite.execution.repetitions + 1), enumerate(rows)):
        leader = (repetition - 1 + place) % len(variants)
        order = variants[leader:] + variants[:leader]
        for case, condition, variant in product(filter(None, row), file.conditions, order):
            key = case.id, repetition, variant, condition
            yield Job(TurnKey(*key), case, [job_turn(TurnKey(*key, n), turn) for n, turn in case.numbered])


def _replay(run: Run, languages: Sequence[str], fixture: Fixture) -> None:
    """A replay costs nothing to repeat, so it keeps no journal and touches no ledger."""
    _begin(run, languages)
    stopped_by: TurnError | None = None

    def turns(capture: Capture) -> Iterator[Measured]:
        nonlocal stopped_by
        for job in jobs_of(run.checked, run.workspace, [capture.language]):
            if stopped_by:
                yield from not_attempted(job, stopped_by, ())
                continue
            attempt, errors = _replay_with_retries(run.agent, job, fixture)
            if (failed := attempt.failed) and failed.fault and failed.fault.stops_run:
                stopped_by = failed.error
            for log in attempt.logs:
                capture.keep_audio(log.turn.key, log.audio)
            yield from attempt.measured(errors)

    for capture in map(run.batch.capture, languages):
        capture.seal(played := list(turns(capture)))
        begin_scoring(run, capture, played)


def _replay_with_retries(agent: Agent, job: Job, fixture: Fixture) -> tuple[Attempt, list[TurnError]]:
    entries, errors = [fixture.entry(turn.key) for turn in job.turns], list[TurnError]()
    while True:
        try:
            agent.replay(attempt := Attempt(job), entries)
        except Fault as fault:
            attempt.fail(fault)
            if fault.retryable and len(errors) < agent.file.suite.execution.retries:
                errors.append(fault.recorded(attempt.logs[-1].stage))
                continue
        return attempt, errors


def _measure(run: Run, languages: Sequence[str], progress: Progress, retry_failed: bool) -> None:
    captures = {language: run.batch.capture(language) for language in languages}
    # A list, so that every end of speech is found before the first clock starts.
    jobs = list(jobs_of(run.checked, run.workspace, languages))
    kept = {key: turn for capture in captures.values() for key, turn in capture.kept().items()}
    to_repair = {code for code, capture in captures.items() if retry_failed or capture.is_under_repair}
    pending = list(filter(None, (_left_to_do(job, kept, job.case.language in to_repair) for job in jobs)))
    del kept
    asked = sum(len(job.turns) for job in jobs)
    done = asked - sum(len(job.turns) for job in pending)
    progress(done, asked)
    stopped_by = None
    if pending:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.budget.ledger import Account
        from voice_eval_pipeline.measure.processes import Work, hold_conversations

        with run.agent.serve(Clips(run.file, run.checked.clips)) as new_session:
            suite, workspace = run.file.suite, run.workspace
            live = suite.mode == "live"
            account = Account(run.batch.account, suite.execution.budget_inr, live, workspace.daily_cap_inr)
            # A ledger that cannot be used refuses the run while nothing has been spent.
            workspace.ledger.balance(account.name)
            work = Work(run.agent, new_session, workspace, account, captures)
            _begin(run, languages)
            for language in {job.case.language for job in pending if job.is_repair}:
                captures[language].begin_repair()
            with _after_spending():
                stopped_by = hold_conversations(work, pending, lambda turns: progress(done + turns, asked))
    with _after_spending() if pending else nullcontext():
        for language, capture in captures.items():
            # Sealing again would start its text's retention anew.
            if not capture.is_finished:
                own, on_disk = (job for job in jobs if job.case.language == language), capture.kept()
                capture.seal(chain.from_iterable(_rows(job, on_disk, stopped_by) for job in own))


def _left_to_do(job: Job, kept: dict[TurnKey, Measured], retry_failed: bool) -> Job | None:
    """The job with the errors of its earlier attempts, unless what is on disk will do."""
    if job.turns[0].key not in kept:
        return job
    for turn in job.turns:
        measured = kept[turn.key]
        error = error_of(measured, turn.stated)
        if error and (retry_failed or not measured.turn.finished):
            # Hearing nothing is found to be a failure only in scoring, so no attempt has recorded it.
            errors = measured.turn.attempt_errors + ([] if measured.turn.error else [error])
            return replace(job, earlier_errors=errors, is_repair=measured.turn.finished)
    return None


def _rows(job: Job, kept: dict[TurnKey, Measured], stopped_by: TurnError | None) -> list[Measured]:
    if job.turns[0].key in kept:
        return [kept[turn.key] for turn in job.turns]
    assert stopped_by, "only a stopped run leaves a conversation untried"
    return not_attempted(job, stopped_by, ())


@contextmanager
def _after_spending() -> Iterator[None]:
    """Exit code 2 promises that nothing was spent."""
    try:
        yield
    except (VoiceEvalError, OSError) as error:
        raise Unreported(f"{error}\nFinished turns are kept: run again with --resume.") from None
