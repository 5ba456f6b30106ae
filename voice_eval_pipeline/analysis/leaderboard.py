"""Variants set side by side, and what each line condition costs them."""

import math

import pandas as pd

from voice_eval_pipeline.analysis.evidence import difference
from voice_eval_pipeline.analysis.frame import combination
from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, POSSIBLE_HEADLINES, WAITS
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.report import Cohort, Combination, ConditionEffect, LeaderboardRow, Standing
from voice_eval_pipeline.records.result import CLEAN


def leaderboard(
    frame: pd.DataFrame, combinations: list[Combination], line: str = CLEAN
) -> dict[str, list[LeaderboardRow]]:
    """On one line, for all languages together and for each."""
    entrants = [each for each in combinations if each.condition == line]
    boards = {"suite": _board(frame, {each.variant: each.suite for each in entrants}, line)}
    for language in entrants[0].by_language:
        cohorts = {each.variant: each.by_language[language] for each in entrants}
        boards[language] = _board(frame[frame["language"] == language], cohorts, line)
    return boards


def condition_effects(frame: pd.DataFrame, combinations: list[Combination]) -> list[ConditionEffect]:
    effects = []
    for each in combinations:
        if each.condition != CLEAN:
            clean, degraded = (combination(frame, each.variant, line) for line in (CLEAN, each.condition))
            changes = {figure.name: difference(clean, degraded, figure) for figure in POSSIBLE_HEADLINES}
            effects.append(ConditionEffect(each.variant, each.condition, changes))
    return effects


def _board(frame: pd.DataFrame, cohorts: dict[str, Cohort], line: str) -> list[LeaderboardRow]:
    ranked = [FIGURES["indic_wer"], _shared_latency(list(cohorts.values())), FIGURES["cost_per_turn_inr"]]
    scores = {
        variant: [math.inf if (value := figure.of(cohort)) is None else value for figure in ranked]
        for variant, cohort in cohorts.items()
    }
    forfeits = _forfeits(cohorts)
    first = next(iter(cohorts))
    first_turns, rows = combination(frame, first, line), []
    for variant, cohort in cohorts.items():
        turns = combination(frame, variant, line)
        standings = {
            figure.name: Standing(
                figure.of(cohort),
                cohort.intervals.get(figure.name),
                None if variant == first else difference(first_turns, turns, figure),
            )
            for figure in (*ranked, FIGURES["success_rate"])
        }
        # Figures cover completed turns only, so failing the hard cases would be a way to win.
        rivals = (name for name, rival in cohorts.items() if rival.success_count >= cohort.success_count)
        beaten = any(_beats(scores[rival], scores[variant]) for rival in rivals if not forfeits[rival])
        unbeaten = cohort.success_count > 0 and not (beaten or forfeits[variant])
        rows.append(LeaderboardRow(variant, standings, unbeaten, forfeits[variant]))
    return rows


def _forfeits(cohorts: dict[str, Cohort]) -> dict[str, list[str]]:
    """By variant, the disqualifying flags that it raises on most turns, or more often than a rival."""
    forfeits: dict[str, list[str]] = {variant: [] for variant in cohorts}
    for flag in (flag for flag in FLAGS if flag.disqualifies):
        rates = {v: rate for v, c in cohorts.items() if (rate := c.flag_rates.get(flag.name)) is not None}
        for variant, rate in rates.items():
            if rate > min(0.5, min(rates.values()) + flag.least_change):
                forfeits[variant].append(flag.name)
    return forfeits


def _shared_latency(cohorts: list[Cohort]) -> Figure:
    working = [cohort for cohort in cohorts if cohort.success_count]
    return next((f for f in WAITS if all(f.of(cohort) is not None for cohort in working)), WAITS[0])


def _beats(one: list[float], other: list[float]) -> bool:
    return one != other and all(mine <= theirs for mine, theirs in zip(one, other, strict=True))
