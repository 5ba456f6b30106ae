"""Selections of assets that Dagster would run out of order."""

from collections.abc import Collection, Mapping

from voice_eval_pipeline.errors import VoiceEvalError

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
