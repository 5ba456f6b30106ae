"""What all the assets of one suite have in common."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import cleandoc
from typing import Any

import dagster as dg

from voice_eval_pipeline.orchestration.outcomes import refusals_fail
from voice_eval_pipeline.orchestration.selections import refuse_gap
from voice_eval_pipeline.orchestration.workbench import Workbench
from voice_eval_pipeline.suite.file import SuiteFile

Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]
Body = Callable[[dg.AssetExecutionContext, Workbench], Results]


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
                required_resource_keys={"workbench"},
                **options,
            )

            def step(context: dg.AssetExecutionContext) -> Results:
                bench: Workbench = context.resources.workbench
                with refusals_fail():
                    refuse_gap(self.parents, bench.request(self.file.path).selection)
                    yield from body(context, bench)

            return decorate(step)

        return define


def _backfill_policy(*, partitioned: bool) -> dg.BackfillPolicy:
    """One process for all languages is quickest on one machine; a cluster wants a run for each."""
    if partitioned and os.environ.get("VOICE_EVAL_RUN_PER_LANGUAGE") == "1":
        return dg.BackfillPolicy.multi_run(1)
    return dg.BackfillPolicy.single_run()
