"""The resource that gives each asset its suite and its batch."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import PrivateAttr

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration.backfills import Request, request_of
from voice_eval_pipeline.orchestration.dead_runs import mark_process
from voice_eval_pipeline.steps.capturing import Progress
from voice_eval_pipeline.steps.checking import CheckedSuite, suite_config
from voice_eval_pipeline.steps.run import Run, new_batch, stored_run
from voice_eval_pipeline.steps.suite_store import open_store
from voice_eval_pipeline.store.batches import Origin
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import suite_key


class RunResource(dg.ConfigurableResource["RunResource"]):
    """The suite and the batch that a run works on. Its assets see one version of a suite, however edited."""

    progress: dg.ResourceDependency[Progress]

    _instance: dg.DagsterInstance = PrivateAttr()
    _dagster_run: dg.DagsterRun = PrivateAttr()
    _workspace: Workspace = PrivateAttr()
    _suites: dict[Path, CheckedSuite] = PrivateAttr()
    _runs: dict[Path, Run] = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self]:
        assert context.instance and context.run
        self._instance, self._dagster_run = context.instance, context.run
        self._workspace, self._suites, self._runs = Workspace.from_environment(), {}, {}
        mark_process(context.instance, context.run)
        try:
            yield self
        finally:
            self.expire_private()

    def checked(self, path: Path) -> CheckedSuite:
        if path not in self._suites:
            self._suites[path] = suite_config(path)
        return self._suites[path]

    def request(self, path: Path) -> Request:
        return request_of(self._instance, self._dagster_run, suite_key(path))

    def measuring(self, path: Path) -> Run:
        """The run's own batch, which is new unless another run has begun it."""
        checked, request = self.checked(path), self.request(path)
        store = open_store(checked.file, self._workspace)
        origin: Origin = "automatic" if request.automatic else "manual"
        batch = store.batch(request.batch_id) or new_batch(
            checked.file, store, request.batch_id, origin, languages=request.languages
        )
        self._runs[path] = stored_run(checked, batch)
        return self._runs[path]

    def deriving(self, path: Path, languages: list[str] | None = None) -> Run:
        """A run that measures nothing works on the newest batch that holds `languages` (by default, all)."""
        if path not in self._runs:
            self._runs[path] = self._stored(path, languages)
        return self._runs[path]

    def expire_private(self) -> None:
        days = {run.file.key: run.file.suite.retention.private_days for run in self._runs.values()}
        expire_private(self._workspace, days)

    def _stored(self, path: Path, languages: list[str] | None) -> Run:
        checked = self.checked(path)
        store = open_store(checked.file, self._workspace)
        if own := store.batch(self.request(path).batch_id):
            return stored_run(checked, own)
        for batch in store.dagster_batches(checked.file.suite.mode):
            with suppress(VoiceEvalError):
                if (run := stored_run(checked, batch)).has_own_source and run.sources(languages):
                    return run
        raise VoiceEvalError(
            f"{checked.file.suite.name}: no stored capture fits the suite as it is now; "
            "materialize raw_stage_timings too"
        )
