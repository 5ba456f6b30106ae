"""The resource that gives each asset its suite and its batch. Its fields are the run configuration."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field, PrivateAttr

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.backfills import Request, batch_worked_on, request_of, selection_of
from voice_eval_pipeline.orchestration.dead_runs import mark_process
from voice_eval_pipeline.records.digests import keyed
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.steps import reporting
from voice_eval_pipeline.steps.raw_stage_timings import Progress
from voice_eval_pipeline.steps.run import Run, new_batch, stored_run
from voice_eval_pipeline.steps.suite_config import CheckedSuite, digest, suite_config
from voice_eval_pipeline.steps.suite_store import find_store, open_store
from voice_eval_pipeline.store.artifacts import Artifacts
from voice_eval_pipeline.store.batches import Batch, Origin, SuiteStore
from voice_eval_pipeline.store.formats import read_record, write_record
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import suite_key
from voice_eval_pipeline.suite.loading import Overrides


class RunResource(dg.ConfigurableResource["RunResource"]):
    """The suite and the batch that a run works on. Its assets see one version of a suite, however edited."""

    resume: bool = Field(default=False, description="Go on with the last run, paying only for what is left.")
    retry_failed: bool = Field(default=False, description="Pay for the last run's failed turns alone.")
    include_transcripts: bool = Field(default=False, description="Put callers' words in the artifacts.")
    retain_audio: bool = Field(default=False, description="Keep the spoken replies.")
    concurrency: int | None = Field(default=None, description="Turns at once; wins over the suite's.")
    retries: int | None = Field(default=None, description="Retries for a turn; wins over the suite's.")
    progress: dg.ResourceDependency[Progress]

    _instance: dg.DagsterInstance = PrivateAttr()
    _dagster_run: dg.DagsterRun = PrivateAttr()
    _workspace: Workspace = PrivateAttr()
    # Each by suite key: a run from the lineage page may span suites.
    _suites: dict[str, CheckedSuite] = PrivateAttr()
    _runs: dict[str, Run] = PrivateAttr()
    _is_new: dict[str, bool] = PrivateAttr()
    _withdrawn: set[str] = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self]:
        assert context.instance and context.run
        self._instance, self._dagster_run = context.instance, context.run
        self._workspace = Workspace.from_environment()
        self._suites, self._runs, self._is_new, self._withdrawn = {}, {}, {}, set()
        mark_process(context.instance, context.run)
        try:
            yield self
        finally:
            self.expire_private()

    def checked(self, path: Path) -> CheckedSuite:
        if (key := suite_key(path)) not in self._suites:
            flags = Overrides(
                None, self.include_transcripts, self.retain_audio, self.concurrency, self.retries
            )
            self._suites[key] = suite_config(path, flags)
        return self._suites[key]

    def request(self, key: str) -> Request:
        return request_of(self._instance, self._dagster_run, key)

    def includes(self, key: str, asset: str) -> bool:
        """Whether this very run is to materialize the asset."""
        steps, selection = self._dagster_run.step_keys_to_execute, selection_of(self._dagster_run, key)
        return f"{key}__{asset}" in steps if steps else not selection or asset in selection

    def measuring(self, path: Path) -> Run:
        """The run's own batch, which is new unless another run has begun it."""
        checked = self.checked(path)
        store, request = open_store(checked.file, self._workspace), self.request(checked.file.key)
        origin: Origin = "automatic" if request.automatic else "manual"
        batch = self._own_batch(checked, store)
        if batch is None and self.retry_failed:
            raise VoiceEvalError(f"{store.key} has no run whose failed turns could be tried again")
        batch = batch or new_batch(checked.file, store, request.batch_id, origin, languages=request.languages)
        return self._work_on(checked, batch)

    def deriving(self, path: Path, languages: list[str] | None = None) -> Run:
        """A run that measures nothing works on the newest batch that holds `languages` (by default, all)."""
        checked = self.checked(path)
        if run := self._runs.get(checked.file.key):
            return run
        store = open_store(checked.file, self._workspace)
        if own := self._own_batch(checked, store):
            return self._work_on(checked, own)
        for batch in store.dagster_batches(checked.file.suite.mode):
            with suppress(VoiceEvalError):
                if (run := stored_run(checked, batch)).has_own_source and run.sources(languages):
                    # Any newer batch is of settings that have been undone.
                    return self._work_on(checked, batch, as_latest=self.includes(checked.file.key, "report"))
        raise VoiceEvalError(
            f"{checked.file.suite.name}: no stored capture fits the suite as it is now; "
            "materialize raw_stage_timings too"
        )

    def is_new(self, run: Run) -> bool:
        """Whether something was measured since the batch's last report, before this run wrote one."""
        if run.file.key not in self._is_new:
            report = run.batch.artifacts / reporting.REPORT_JSON
            captures = (run.batch.capture(language) for language in run.file.languages)
            sealed_at = (capture.timings_path.stat().st_mtime for capture in captures if capture.is_sealed)
            unreported = not report.exists() or report.stat().st_mtime < max(sealed_at, default=0)
            self._is_new[run.file.key] = unreported and not run.batch.is_superseded
        return self._is_new[run.file.key]

    def withdraw_verdict(self, path: Path) -> None:
        """Once a new report is asked for, the last one's verdict must not stand in for it."""
        request = self.request(key := suite_key(path))
        if key not in self._withdrawn and request.wants("raw_stage_timings") and request.wants("report"):
            self._withdrawn.add(key)
            store = find_store(self._workspace, path)
            if store.batch(request.batch_id) is None:
                Artifacts(store.latest).discard_verdict()

    def expire_private(self) -> None:
        days = {run.batch.store.key: run.file.suite.retention.private_days for run in self._runs.values()}
        expire_private(self._workspace, days)

    def _own_batch(self, checked: CheckedSuite, store: SuiteStore) -> Batch | None:
        own = store.batch(self.request(checked.file.key).batch_id)
        if own or not (self.resume or self.retry_failed):
            return own
        # A re-execution goes on with what its parent took up, even if that is no longer the last.
        taken_up = batch_worked_on(self._dagster_run, self._workspace, checked.file.key)
        return taken_up or next(iter(store.dagster_batches(checked.file.suite.mode)), None)

    def _work_on(self, checked: CheckedSuite, batch: Batch, *, as_latest: bool = False) -> Run:
        run = stored_run(checked, batch)
        if batch.is_superseded and not as_latest:
            run = replace(run, artifacts=Artifacts(batch.artifacts))
        self._runs[checked.file.key] = run
        accounts = " ".join(each.batch.account for each in self._runs.values())
        self._instance.add_run_tags(self._dagster_run.run_id, {tags.WORKED_ON: accounts})
        return run


class _ReportedSuite(Record):
    digest: str

    @classmethod
    def of(cls, run: Run) -> Self:
        unscored = {"automation", "retention", "execution", "output"}
        return cls(
            keyed(digest(run.file.suite.model_dump(mode="json", exclude=unscored, exclude_unset=True)))
        )


def note_reported_suite(run: Run) -> None:
    write_record(run.batch.folder / "reported_suite.json", _ReportedSuite.of(run))


def current_report(run: Run) -> Report:
    """The batch's stored report, unless its gates or references are no longer the suite's."""
    report = reporting.stored_report(run)
    if read_record(run.batch.folder / "reported_suite.json", _ReportedSuite) != _ReportedSuite.of(run):
        raise VoiceEvalError(
            f"{run.file.path} has changed since the report of {run.batch.id} was written; "
            "materialize report and everything below it, which measures nothing"
        )
    return report
