"""How often a comparison cries wolf, and how often it catches one language getting worse. All simulated."""

from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voice_eval_pipeline.analysis.regression import weigh
from voice_eval_pipeline.metrics.figures import FIGURES, HEADLINES
from voice_eval_pipeline.records.report import Difference
from voice_eval_pipeline.suite.limits import FIGURE_BY_REGRESSION_KEY, Regression

LANGUAGES = ("bn-IN", "en-IN", "hi-IN", "ta-IN", "te-IN")
HARMED = "ta-IN"
CASES_EACH = (15, 30, 60)
REPETITIONS, NIGHTS, SEED = 3, 500, 1
RISE = 0.05
LATENCY_MEDIAN_MS, LATENCY_SIGMA, NIGHT_SHIFT_MS = 1200, 0.25, 50
FAILURE_RATE, RESPELLING_RATE = 0.002, 0.05
# Those of the shipped templates.
LIMITS = Regression.model_validate(
    {
        "max_normalized_wer_increase": None,
        "max_eos_to_first_audio_p95_increase_ms": None,
        "max_indic_wer_increase": 0.02,
        "max_entity_recall_drop": 0.02,
        "max_speech_end_to_audible_p95_increase_ms": 250,
    }
)
RULES = ("evidence", "suite delta", "language delta")


def main() -> None:
    print(f"{NIGHTS} pairs of nights in each cell: false alarms / rises caught\n")
    print(
        "| Cases in each language | Evidence | Delta gates on the suite | Delta gates on each language too |"
    )
    print("|--:|--:|--:|--:|")
    for cases_each in CASES_EACH:
        false, caught = simulate(cases_each, NIGHTS)
        cells = (f"{false[rule] / NIGHTS:.1%} / {caught[rule] / NIGHTS:.1%}" for rule in RULES)
        print(f"| {cases_each} | {' | '.join(cells)} |", flush=True)


def simulate(cases_each: int, nights: int) -> tuple[Counter[str], Counter[str]]:
    """By rule: unchanged nights with an alarm on any headline, and harmed ones with one on that WER."""
    chance, languages = np.random.default_rng(SEED), np.repeat(LANGUAGES, cases_each)
    false: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    for _ in range(nights):
        words, risk = chance.integers(8, 21, len(languages)), chance.beta(1.5, 8.5, len(languages))
        baseline, unchanged, harmed = (
            _night(chance, languages, words, each)
            for each in (risk, risk, risk + RISE * (languages == HARMED))
        )
        quiet = weigh(baseline, unchanged, LIMITS, [f for f in HEADLINES if f.column in baseline])
        cohorts = [quiet.suite, *quiet.by_language.values()]
        false["evidence"] += any(found.verdict == "worse" for each in cohorts for found in each.values())
        false["suite delta"] += _past_a_limit(quiet.suite)
        false["language delta"] += any(map(_past_a_limit, cohorts))

        worse = weigh(baseline, harmed, LIMITS, [FIGURES["indic_wer"]])
        caught["evidence"] += worse.by_language[HARMED]["indic_wer"].verdict == "worse"
        caught["suite delta"] += _past_a_limit(worse.suite)
        caught["language delta"] += _past_a_limit(worse.suite) or _past_a_limit(worse.by_language[HARMED])
    return false, caught


def _night(
    chance: np.random.Generator,
    languages: NDArray[np.str_],
    words: NDArray[np.int64],
    risk: NDArray[np.float64],
) -> pd.DataFrame:
    case = np.repeat(np.arange(len(languages)), REPETITIONS)
    turns, length, misheard = len(case), words[case], np.minimum(risk[case], 1)
    errors = chance.binomial(length, misheard)
    respelt = chance.binomial(length - errors, RESPELLING_RATE)
    reply = chance.lognormal(np.log(LATENCY_MEDIAN_MS), LATENCY_SIGMA, turns) + chance.normal(
        0, NIGHT_SHIFT_MS
    )
    scores = pd.DataFrame(
        {
            "quality.indic_wer": errors / length,
            "quality.normalized_wer": (errors + respelt) / length,
            "entities.expected": 2.0,
            "entities.found": chance.binomial(2, 1 - misheard),
            "latency_ms.eos_to_first_audio": reply,
            "latency_ms.speech_end_to_audible": reply + chance.normal(500, 60, turns),
            "cost": chance.lognormal(np.log(0.5), 0.3, turns),
        }
    )
    passed = chance.random(turns) >= FAILURE_RATE
    scores = scores.astype(float)
    scores.loc[~passed] = np.nan
    return scores.assign(case=case, language=languages[case], tags=None, passed=passed.astype(float))


def _past_a_limit(changes: dict[str, Difference]) -> bool:
    limits = ((FIGURE_BY_REGRESSION_KEY[key], limit) for key, limit in LIMITS.limits.items() if limit)
    return any(f.harm(changes[f.name].delta or 0) > limit for f, limit in limits if f.name in changes)
