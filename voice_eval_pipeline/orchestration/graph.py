"""What all the assets of one suite have in common."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import cleandoc
from pathlib import Path
from typing import Any, Self

import dagster as dg

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration.outcomes import refusals_fail
from voice_eval_pipeline.orchestration.resources import RunResource
from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import Record
from voice_eval_pipeline.steps.judgments import judgments
from voice_eval_pipeline.steps.order import PARENTS, PER_LANGUAGE, Step
from voice_eval_pipeline.suite.file import SuiteFile, suite_key
from voice_eval_pipeline.suite.model import Automation

AssetResults = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]
Body = Callable[[dg.AssetExecutionContext, RunResource], AssetResults]

# They store nothing, so no later asset needs to wait for them.
_CHECKS_ONLY = {"suite_config", "budget_projection"}


class Outline(Record):
    """All of a suite that its definitions depend on.

    Each run's process builds the definitions anew, and cannot start unless they match those that the UI
    launched it from. So nothing that is edited day to day, such as a gate, belongs here.
    """

    languages: list[str]
    mode: Mode
    pool: str | None
    paid: bool
    judged: bool
    automation: dict[str, Any]
    transcribes: bool = False

    @classmethod
    def of(cls, file: SuiteFile) -> Self:
        suite, live = file.suite, file.suite.mode == "live"
        return cls(
            languages=file.languages,
            mode=suite.mode,
            pool=agent_of(file).vendor.lower() if live else None,
            paid=live and agent_of(file).costs_money,
            judged=bool(suite.judge),
            transcribes=live and bool(agent_of(file).transcribers),
            automation=suite.automation.model_dump(),
        )


@dataclass(frozen=True)
class SuiteGraph:
    """`outline` is of the suite as it was when the definitions loaded. A run reads the file again."""

    path: Path
    outline: Outline

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """The suite's assets by name, each with its parents. Only a suite with a judge has `judgments`."""
        steps = [step for step in PARENTS if self.outline.judged or step is not judgments]
        return {step.__name__: [each.__name__ for each in PARENTS[step] if each in steps] for step in steps}

    @cached_property
    def key(self) -> str:
        return suite_key(self.path)

    @property
    def job_name(self) -> str:
        return f"{self.key}_job"

    @cached_property
    def automation(self) -> Automation:
        return Automation.model_validate(self.outline.automation)

    @cached_property
    def partitions(self) -> dg.StaticPartitionsDefinition:
        return dg.StaticPartitionsDefinition(self.outline.languages)

    def asset_key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.key, name])

    def asset(
        self,
        step: Step,
        *,
        checks: Mapping[str, str] = {},
        kinds: Collection[str] = (),
        paid: bool = False,
        **options: Any,
    ) -> Callable[[Body], dg.AssetsDefinition]:
        """The step's asset, described by the decorated function. `checks` are descriptions, by name."""

        def define(body: Body) -> dg.AssetsDefinition:
            key, partitioned = self.asset_key(step.__name__), step in PER_LANGUAGE
            decorate: Callable[[Callable[..., AssetResults]], dg.AssetsDefinition] = dg.asset(
                key=key,
                deps=[self.asset_key(dep) for dep in self.parents.get(step.__name__, ())],
                group_name=self.key,
                description=("Spends money. " if paid else "") + cleandoc(body.__doc__ or ""),
                kinds={*kinds, "paid"} if paid else set(kinds),
                tags={"mode": self.outline.mode},
                check_specs=[dg.AssetCheckSpec(n, asset=key, description=d) for n, d in checks.items()],
                partitions_def=self.partitions if partitioned else None,
                backfill_policy=_backfill_policy(partitioned=partitioned),
                **options,
            )

            def compute(context: dg.AssetExecutionContext, runs: RunResource) -> AssetResults:
                with refusals_fail():
                    runs.withdraw_verdict(self.path)
                    self._refuse_gap(runs.request(self.key).selection)
                    yield from body(context, runs)

            return decorate(compute)

        return define

    def refuse_stale(self, file: SuiteFile) -> None:
        before, now = ((each.languages, each.pool, each.judged) for each in (self.outline, Outline.of(file)))
        if before != now:
            raise VoiceEvalError(
                f"{file.path}: its languages, mode, provider or judge have changed; reload the definitions"
            )

    def _refuse_gap(self, selection: frozenset[str]) -> None:
        """Refuses a selection that skips an asset: Dagster would run the later ones first, on old data."""
        selected = selection.intersection(self.parents) - _CHECKS_ONLY
        for name in sorted(selected):
            above = self.ancestors(name)
            if unordered := above & selected - self.ancestors(name, selected):
                gap = sorted(each for each in above - selected if self.ancestors(each) & unordered)
                raise VoiceEvalError(
                    f"{name} would not wait for {', '.join(sorted(unordered))}; select {', '.join(gap)} too"
                )

    def ancestors(self, name: str, through: Collection[str] | None = None) -> set[str]:
        """The assets above this one. With `through`, only those that are reached through these."""
        nearest = {parent for parent in self.parents[name] if through is None or parent in through}
        return nearest.union(*(self.ancestors(parent, through) for parent in nearest))


def _backfill_policy(*, partitioned: bool) -> dg.BackfillPolicy:
    """One process for all languages is quickest on one machine; a cluster wants a run for each."""
    if partitioned and os.environ.get("VOICE_EVAL_RUN_PER_LANGUAGE") == "1":
        return dg.BackfillPolicy.multi_run(1)
    return dg.BackfillPolicy.single_run()
