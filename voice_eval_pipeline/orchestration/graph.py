"""What all the assets of one suite have in common."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import cleandoc
from typing import Any

import dagster as dg

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.orchestration.outcomes import refusals_fail
from voice_eval_pipeline.orchestration.resources import RunResource
from voice_eval_pipeline.suite.file import SuiteFile

Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]
Body = Callable[[dg.AssetExecutionContext, RunResource], Results]


@dataclass(frozen=True)
class SuiteGraph:
    """`file` is the suite as it was when the definitions loaded. A run reads it again."""

    file: SuiteFile
    # By name, of the assets defined so far.
    parents: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def languages(self) -> dg.StaticPartitionsDefinition:
        return dg.StaticPartitionsDefinition(self.file.languages)

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.file.key, name])

    def asset(
        self, *deps: str, name: str = "", checks: Mapping[str, str] = {}, **options: Any
    ) -> Callable[[Body], dg.AssetsDefinition]:
        """An asset named and described by its function. `checks` are descriptions, by name."""

        def define(body: Body) -> dg.AssetsDefinition:
            key = self.key(name or body.__name__)
            self.parents[key.path[-1]] = deps

            decorate: Callable[[Callable[..., Results]], dg.AssetsDefinition] = dg.asset(
                key=key,
                deps=[self.key(dep) for dep in deps],
                group_name=self.file.key,
                description=cleandoc(body.__doc__ or ""),
                check_specs=[dg.AssetCheckSpec(n, asset=key, description=d) for n, d in checks.items()],
                backfill_policy=_backfill_policy(partitioned="partitions_def" in options),
                **options,
            )

            def step(context: dg.AssetExecutionContext, runs: RunResource) -> Results:
                with refusals_fail():
                    refuse_gap(self.parents, runs.request(self.file.path).selection)
                    yield from body(context, runs)

            return decorate(step)

        return define


def _backfill_policy(*, partitioned: bool) -> dg.BackfillPolicy:
    """One process for all languages is quickest on one machine; a cluster wants a run for each."""
    if partitioned and os.environ.get("VOICE_EVAL_RUN_PER_LANGUAGE") == "1":
        return dg.BackfillPolicy.multi_run(1)
    return dg.BackfillPolicy.single_run()


# They store nothing, so no later asset needs to wait for them.
_CHECKS_ONLY = {"suite_config", "budget_projection"}


def refuse_gap(parents: Mapping[str, Collection[str]], selection: frozenset[str]) -> None:
    """Dagster orders only selected neighbours, so across a gap it would report on the run before."""
    every, selected = set(parents), selection & set(parents) - _CHECKS_ONLY
    for name in sorted(selected):
        above = _ancestors(parents, name, every)
        if unordered := above & selected - _ancestors(parents, name, selected):
            gap = sorted(each for each in above - selected if _ancestors(parents, each, every) & unordered)
            raise VoiceEvalError(
                f"{name} would not wait for {', '.join(sorted(unordered))}; select {', '.join(gap)} too"
            )


def _ancestors(parents: Mapping[str, Collection[str]], name: str, through: Collection[str]) -> set[str]:
    nearest = {parent for parent in parents[name] if parent in through}
    return nearest.union(*(_ancestors(parents, parent, through) for parent in nearest))
