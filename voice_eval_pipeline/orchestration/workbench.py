"""The resource that gives each asset its suite and its batch."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import dagster as dg

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration.dead_runs import mark_process
from voice_eval_pipeline.orchestration.lineage import Request, request_of
from voice_eval_pipeline.steps.capturing import Progress
from voice_eval_pipeline.steps.checking import suite_config
from voice_eval_pipeline.steps.run import Run, new_batch, stored_run
from voice_eval_pipeline.store.batches import Origin, SuiteStore
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import suite_key


class Workbench:
    """Lives for one Dagster run, whose assets thus see one version of a suite however it is edited."""

    def __init__(self, instance: dg.DagsterInstance, run: dg.DagsterRun, progress: Progress) -> None:
        self.progress = progress
        self.checked = cache(suite_config)
        self._instance, self._dagster_run = instance, run
        self._workspace = Workspace.from_environment()
        self._runs: dict[Path, Run] = {}

    def request(self, path: Path) -> Request:
        return request_of(self._instance, self._dagster_run, suite_key(path))

    def measuring(self, path: Path) -> Run:
        """The run's own batch, which is new unless another run has begun it."""
        checked, request = self.checked(path), self.request(path)
        store = SuiteStore(self._workspace, checked.file.key)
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
        store = SuiteStore(self._workspace, checked.file.key)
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


def workbench_resource(progress: Progress = lambda *_: None) -> dg.ResourceDefinition:
    @dg.resource(description="The suite and the batch that this run works on.")
    def workbench(context: dg.InitResourceContext) -> Iterator[Workbench]:
        assert context.instance and context.run
        mark_process(context.instance, context.run)
        bench = Workbench(context.instance, context.run, progress)
        try:
            yield bench
        finally:
            bench.expire_private()

    return workbench
