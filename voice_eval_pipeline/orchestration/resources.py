"""The resource that gives each asset its suite and its batch. Its fields are the run configuration.

A backfill may be many Dagster runs, and a re-execution is a new one. All of them share one batch, so they
share one budget, none pays for a turn that another finished, and one of them writes the report.
"""

import hashlib
from collections.abc import Collection, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field, PrivateAttr

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration import tags
from voice_eval_pipeline.orchestration.outcomes import mark_process
from voice_eval_pipeline.records.digests import digest, keyed
from voice_eval_pipeline.steps.aggregates import aggregates_version
from voice_eval_pipeline.steps.raw_stage_timings import Progress
from voice_eval_pipeline.steps.run import Run, find_store, new_batch, open_store, stored_run
from voice_eval_pipeline.steps.suite_config import CheckedSuite, suite_config
from voice_eval_pipeline.store.batches import Batch, Origin, SuiteStore
from voice_eval_pipeline.store.files import write_if_absent
from voice_eval_pipeline.store.outputs import REPORT_JSON, VERDICT_FILES, Artifacts
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.file import suite_key
from voice_eval_pipeline.suite.loading import Overrides

# How far back a batch's report is looked for.
MAX_REPORTS_SEARCHED = 500


@dataclass(frozen=True, slots=True)
class Request:
    """What the user asked for, which may take several Dagster runs."""

    batch_id: str
    automatic: bool
    # Those that the batch's other runs measure, too. Empty when this run is the only one.
    languages: frozenset[str]
    # The names of the suite's assets that were picked. Empty for its whole job.
    selection: frozenset[str]
    backfill_id: str | None = None

    def wants(self, asset: str) -> bool:
        return not self.selection or asset in self.selection


def batch_worked_on(run: dg.DagsterRun, workspace: Workspace, suite_key: str) -> Batch | None:
    for folder, batch_id in (account.split("/") for account in run.tags.get(tags.WORKED_ON, "").split()):
        if folder.partition("-")[0] == suite_key:
            return SuiteStore(workspace, folder).batch(batch_id)
    return None


def selection_of(assets: Collection[dg.AssetKey] | None, suite_key: str) -> frozenset[str]:
    """The names of the suite's assets among those picked."""
    return frozenset(key.path[-1] for key in assets or () if key.path[0] == suite_key)


def request_of(instance: dg.DagsterInstance, run: dg.DagsterRun, suite_key: str) -> Request:
    # A re-execution loses its backfill's tag, so the first run is asked.
    record = instance.get_run_record_by_id(run.root_run_id or run.run_id)
    root = record.dagster_run if record else run
    asked, selection = set(root.tags.get(tags.LANGUAGES, "").split()), root.asset_selection
    origin, started = root.run_id, record.create_timestamp if record else None
    if (backfill_id := root.tags.get(tags.BACKFILL)) and (backfill := instance.get_backfill(backfill_id)):
        first = instance.get_backfill(backfill.tags.get(tags.ROOT_BACKFILL, backfill_id)) or backfill
        origin, started = first.backfill_id, datetime.fromtimestamp(first.backfill_timestamp, UTC)
        asked, selection = set(first.partition_names or ()), frozenset(first.asset_selection or ())
        if first.asset_backfill_data:
            subsets = first.asset_backfill_data.target_subset.partitions_subsets_by_asset_key
            raw = subsets.get(dg.AssetKey([suite_key, "raw_stage_timings"]))
            asked = set(raw.get_partition_keys() if raw else ())
    stamp = f"{started:%Y%m%dT%H%M%SZ}" if started else "run"
    return Request(
        batch_id=root.tags.get(tags.BATCH) or f"{stamp}-{hashlib.sha256(origin.encode()).hexdigest()[:6]}",
        automatic=tags.AUTOMATIC in root.tags,
        languages=frozenset(asked),
        selection=selection_of(selection, suite_key),
        backfill_id=backfill_id,
    )


def left_to_another_run(
    instance: dg.DagsterInstance, run: dg.DagsterRun, request: Request, batch: Batch
) -> str | None:
    """Why this run must not write the report, or None if it is the one to."""
    if batch.id != request.batch_id:
        return None
    if waiting := sorted(
        code for code in batch.asked_for(request.languages) if not batch.capture(code).records_path.exists()
    ):
        return f"The run that finishes {', '.join(waiting)} will write the report."
    # The runs of `voice-eval materialize` name their batch, and follow one another.
    may_race = len(request.languages) > 1 and tags.BATCH not in run.tags
    if may_race and not _claim(instance, run.run_id, batch, request.languages):
        return "Another run of this backfill writes the report."
    return None


def _claim(instance: dg.DagsterInstance, run_id: str, batch: Batch, languages: Collection[str]) -> bool:
    """Whether this run gets to write the report. Of runs that overlap in time, the first to ask does."""
    state = hashlib.sha256()
    for language in sorted(languages):
        state.update(batch.capture(language).records_path.read_bytes())
    claims = (batch.folder / "reported_by" / f"{state.hexdigest()[:16]}-{number}" for number in count())
    while not write_if_absent(claim := next(claims), run_id.encode()):
        # A request that was sent again finds its own claim.
        if (holder := claim.read_text()) == run_id:
            break
        # An empty claim is being written at this moment.
        if not holder or not _ended_before(instance, holder, run_id):
            return False
    return True


def _ended_before(instance: dg.DagsterInstance, earlier_id: str, later_id: str) -> bool:
    earlier, later = map(instance.get_run_record_by_id, (earlier_id, later_id))
    if earlier is None or later is None:
        return True
    return earlier.end_time is not None and earlier.end_time <= (later.start_time or 0)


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
    _requests: dict[str, Request] = PrivateAttr()
    _is_new: dict[str, bool] = PrivateAttr()
    _withdrawn: set[str] = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self]:
        assert context.instance and context.run
        self._instance, self._dagster_run = context.instance, context.run
        self._workspace = Workspace.from_environment()
        self._suites, self._runs, self._requests, self._is_new, self._withdrawn = {}, {}, {}, {}, set()
        mark_process(context.instance, context.run)
        try:
            yield self
        finally:
            self.expire_private()
            for batch in (run.batch for run in self._runs.values() if run.batch.has_begun):
                write_if_absent(batch.dagster_runs / context.run.run_id, b"")

    def checked(self, path: Path) -> CheckedSuite:
        if (key := suite_key(path)) not in self._suites:
            flags = Overrides(
                None, self.include_transcripts, self.retain_audio, self.concurrency, self.retries
            )
            self._suites[key] = suite_config(path, flags)
        return self._suites[key]

    def request(self, key: str) -> Request:
        if key not in self._requests:
            self._requests[key] = request_of(self._instance, self._dagster_run, key)
        return self._requests[key]

    def includes(self, key: str, asset: str) -> bool:
        """Whether this Dagster run, and not another of its backfill, is to materialize the asset."""
        steps, selection = (
            self._dagster_run.step_keys_to_execute,
            selection_of(self._dagster_run.asset_selection, key),
        )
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

    def per_language(self, path: Path, languages: list[str]) -> tuple[Run, list[str]]:
        """The run and the languages for a partitioned step that follows the capture.

        A report also needs the languages that it carries over, so one run of the request takes those on.
        """
        run = self.deriving(path, languages)
        request = self.request(run.file.key)
        asked = request.languages or frozenset(languages)
        if request.wants("report") and min(asked) in languages:
            return run, [code for code in run.file.languages if code in languages or code not in asked]
        return run, languages

    def reported(self, path: Path) -> Run:
        """The run, for a step below `report`. Raises if the stored report is out of date."""
        run = self.deriving(path)
        if "report" not in run.results:
            last = self._last_report(run)
            if not last or (last.tags or {}).get(tags.DATA_VERSION) != data_version(run).value:
                raise VoiceEvalError(
                    f"{run.batch.id} has no report of {run.file.path} as it is now; "
                    "materialize report and everything below it, which measures nothing"
                )
        return run

    def spend_reported(self, run: Run) -> float | None:
        """What the batch had spent by its last report, if it has had one."""
        facts = last.metadata if (last := self._last_report(run)) else {}
        total = facts.get("run_total_inr") or facts.get("ledger_inr")
        return None if total is None or total.value is None else float(str(total.value))

    def is_new(self, run: Run) -> bool:
        """Whether to plot the figures: none is carried over, and some are newer than the last report."""
        if run.file.key not in self._is_new:
            report = run.batch.artifacts / REPORT_JSON
            captures = (run.batch.capture(language) for language in run.file.languages)
            sealed_at = (capture.timings_path.stat().st_mtime for capture in captures if capture.is_sealed)
            unreported = not report.exists() or report.stat().st_mtime < max(sealed_at, default=0)
            self._is_new[run.file.key] = unreported and not (run.batch.is_superseded or run.carried_over)
        return self._is_new[run.file.key]

    def withdraw_verdict(self, path: Path) -> None:
        """Removes the last verdict from `latest/` when a new run starts, so that none takes it for new."""
        request = self.request(key := suite_key(path))
        if key not in self._withdrawn and request.wants("raw_stage_timings") and request.wants("report"):
            self._withdrawn.add(key)
            store = find_store(self._workspace, path)
            if store.batch(request.batch_id) is None:
                Artifacts(store.latest).discard(VERDICT_FILES)

    def expire_private(self) -> None:
        days = {run.batch.store.key: run.file.suite.retention.private_days for run in self._runs.values()}
        expire_private(self._workspace, days)

    def _last_report(self, run: Run) -> dg.AssetMaterialization | None:
        key = dg.AssetKey([run.file.key, "report"])
        records = self._instance.fetch_materializations(key, MAX_REPORTS_SEARCHED).records
        reports = filter(None, (record.asset_materialization for record in records))
        return next((each for each in reports if each.metadata["run"].value == run.batch.id), None)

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


def data_version(run: Run) -> dg.DataVersion:
    """The version of a run's aggregates and report."""
    return dg.DataVersion(f"{run.batch.id}/{digest(keyed(aggregates_version(run)))}")
