"""`raw_stage_timings`: the one stage that spends money. Turns that are already on disk are not run again."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from voice_eval_pipeline.agents.pipeline.scripted_audio import scripted_audio
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.measure.job import Job, Keep, turn_order
from voice_eval_pipeline.measure.log import not_attempted
from voice_eval_pipeline.measure.replay import replay_turn
from voice_eval_pipeline.records.report import timestamp
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.records.turn import CaptureHeader, Measured, TurnKey
from voice_eval_pipeline.steps.checking import fixture_of
from voice_eval_pipeline.steps.planning import require_within_budget
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import remove
from voice_eval_pipeline.store.locks import measuring_alone
from voice_eval_pipeline.store.speech_ends import speech_end_ms
from voice_eval_pipeline.suite.fixture import Fixture

# Told the turns done and the turns asked for. It may be called from any thread.
Progress = Callable[[int, int], None]


def raw_stage_timings(run: Run, languages: Sequence[str], progress: Progress = lambda *_: None) -> None:
    """Vendor failures are recorded, not raised."""
    require_within_budget(run.plan)
    _refuse_changed_suite(run, languages)
    if run.file.suite.judge:
        from voice_eval_pipeline.judge.endpoints import open_endpoint

        # A missing key is found before anything is paid for.
        open_endpoint(run.file.suite.judge, run.file.path.parent)
    if run.file.suite.mode == "mock":
        _replay(run, languages, fixture_of(run.file))
    else:
        with measuring_alone(run.batch, languages):
            _measure(run, languages, progress)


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


def _jobs(run: Run, languages: Sequence[str]) -> Iterator[Job]:
    file, clips = run.file, run.checked.clips

    @cache
    def detected(audio: str) -> float | None:
        return speech_end_ms(run.workspace, file.resolve(audio), clips[audio].sha256)

    for key, case in turn_order(file, languages):
        ends = detected(case.audio) if case.speech_end_ms is None else case.speech_end_ms
        yield Job(key, case, file.variants[key.variant], clips[case.audio].seconds, ends)


def _replay(run: Run, languages: Sequence[str], fixture: Fixture) -> None:
    """A replay costs nothing to repeat, so it keeps no journal and touches no ledger."""
    _begin(run, languages)
    suite, stopped_by = run.file.suite, None

    def turns(capture: Capture) -> Iterator[Measured]:
        nonlocal stopped_by
        for job in _jobs(run, [capture.language]):
            entry = fixture.entry(job.key)
            measured = not_attempted(job, stopped_by) if stopped_by else replay_turn(job, entry, suite)
            if not measured.turn.finished:
                stopped_by = stopped_by or measured.turn.error
            tts, usage = job.pipeline.tts, measured.turn.usage
            if suite.output.retain_audio and tts and entry.tts and usage and usage.tts_bytes:
                capture.keep_audio(job.key, b"".join(scripted_audio(entry.tts, tts.codec, tts.sample_rate)))
            yield measured

    for capture in map(run.batch.capture, languages):
        capture.seal(turns(capture))


def _measure(run: Run, languages: Sequence[str], progress: Progress) -> None:
    captures = {language: run.batch.capture(language) for language in languages}
    done: set[TurnKey] = {
        key for capture in captures.values() for key, kept in capture.kept().items() if kept.turn.finished
    }
    # A list, so that every end of speech is found before the first clock starts.
    jobs = list(_jobs(run, languages))

    def keep(job: Job, measured: Measured, audio: bytes) -> None:
        capture = captures[job.case.language]
        if run.file.suite.output.retain_audio and audio and not measured.turn.error:
            capture.keep_audio(job.key, audio)
        capture.keep(measured)
        done.add(job.key)
        progress(len(done), len(jobs))

    progress(len(done), len(jobs))
    pending = [job for job in jobs if job.key not in done]
    stopped_by = _call_providers(run, languages, pending, keep) if pending else None
    for language, capture in captures.items():
        # Sealing again would start its text's retention anew.
        if capture.is_finished:
            continue
        kept = capture.kept()
        turns = []
        for job in (job for job in jobs if job.case.language == language):
            if job.key in done:
                turns.append(kept[job.key])
            elif stopped_by:
                turns.append(not_attempted(job, stopped_by))
        capture.seal(turns)


def _call_providers(run: Run, languages: Sequence[str], jobs: list[Job], keep: Keep) -> TurnError | None:
    """Returns what stopped the run early, if anything did."""
    # Imported only now that the projection has passed.
    from voice_eval_pipeline.budget.budget import Budget
    from voice_eval_pipeline.budget.ledger import Account
    from voice_eval_pipeline.measure.endpoints import serving
    from voice_eval_pipeline.measure.loop import run_measuring
    from voice_eval_pipeline.measure.runner import Runner

    file, workspace, live = run.file, run.workspace, run.file.suite.mode == "live"
    account = Account(run.batch.account, file.suite.execution.budget_inr, live, workspace.daily_cap_inr)
    with serving(file) as addresses:
        purse = Budget(workspace.ledger, account)
        _begin(run, languages)
        runner = Runner(file, addresses, purse, keep)
        run_measuring(runner.run(iter(jobs)))
    return runner.stopped_by
