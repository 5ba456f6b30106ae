"""How often a comparison cries wolf, and how often it catches one language getting worse. All simulated."""

from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voice_eval_pipeline.analysis.evidence import weigh
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.report import Difference
from voice_eval_pipeline.suite.limits import FIGURE_BY_REGRESSION_KEY, Regression

LANGUAGES = ("bn-IN", "en-IN", "hi-IN", "ta-IN", "te-IN")
HARMED = "ta-IN"
CASES_EACH = (15, 30, 60, 120)
REPETITIONS, NIGHTS, SEED = 3, 1000, 1
RISE = 0.05
LATENCY_MEDIAN_MS, LATENCY_SIGMA, NIGHT_SHIFT_MS = 1200, 0.25, 50
LIMITS = Regression()
PRIMARY = {FIGURE_BY_REGRESSION_KEY[key].name: key for key in LIMITS.limits if "cost" not in key}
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
    """By rule: the unchanged nights with any alarm, and the harmed nights with one about that WER."""
    chance, languages = np.random.default_rng(SEED), np.repeat(LANGUAGES, cases_each)
    figures = [FIGURES[name] for name in PRIMARY]
    false: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    for _ in range(nights):
        words, risk = chance.integers(8, 21, len(languages)), chance.beta(1.5, 8.5, len(languages))
        baseline, unchanged, harmed = (
            _night(chance, languages, words, each)
            for each in (risk, risk, risk + RISE * (languages == HARMED))
        )
        quiet = weigh(baseline, unchanged, LIMITS, figures)
        cohorts = [quiet.suite, *quiet.by_language.values()]
        false["evidence"] += any(found.verdict == "worse" for each in cohorts for found in each.values())
        false["suite delta"] += _past_a_limit(quiet.suite)
        false["language delta"] += any(map(_past_a_limit, cohorts))

        worse = weigh(baseline, harmed, LIMITS, [FIGURES["normalized_wer"]])
        caught["evidence"] += worse.by_language[HARMED]["normalized_wer"].verdict == "worse"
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
    latency = chance.lognormal(np.log(LATENCY_MEDIAN_MS), LATENCY_SIGMA, len(case))
    return pd.DataFrame(
        {
            "case": case,
            "language": languages[case],
            "tags": None,
            "passed": 1.0,
            "quality.normalized_wer": chance.binomial(words[case], np.minimum(risk[case], 1)) / words[case],
            "latency_ms.eos_to_first_audio": latency + chance.normal(0, NIGHT_SHIFT_MS),
        }
    )


def _past_a_limit(changes: dict[str, Difference]) -> bool:
    """No turn fails in this model, so only rises count."""
    return any((change.delta or 0) > getattr(LIMITS, PRIMARY[name]) for name, change in changes.items())
