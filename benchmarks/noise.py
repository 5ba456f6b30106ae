"""How often a comparison raises a false alarm, and how often it catches one language getting worse.

All of it is simulated.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voice_eval_pipeline.analysis.regression import weigh_combinations
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.report import Difference, Scope
from voice_eval_pipeline.records.result import CLEAN
from voice_eval_pipeline.suite.limits import FIGURE_BY_REGRESSION_KEY, Regression

LANGUAGES = ("bn-IN", "en-IN", "hi-IN", "ta-IN", "te-IN")
HARMED = "ta-IN"
CASES_EACH = (15, 30, 60)
REPETITIONS, NIGHTS, MATRIX_NIGHTS, SEED = 3, 500, 200, 1
RISE = 0.05
LATENCY_MEDIAN_MS, LATENCY_SIGMA, NIGHT_SHIFT_MS = 1200, 0.25, 50
FAILURE_RATE, RESPELLING_RATE, FLAG_RATE = 0.002, 0.05, 0.03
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
# Three variants on two lines, as in the shipped matrix.
MATRIX = [Scope(variant, line) for variant in "abc" for line in (CLEAN, "noisy")]


def main() -> None:
    print(f"{NIGHTS} pairs of nights in each cell: false alarms / rises caught\n")
    print(
        "| Cases in each language | Evidence | Delta gates on the suite | Delta gates on each language too |"
    )
    print("|--:|--:|--:|--:|")
    for cases_each in CASES_EACH:
        counts = simulate(cases_each, NIGHTS)
        print(f"| {cases_each} | {' | '.join(_cell(*counts, rule, NIGHTS) for rule in RULES)} |", flush=True)
    matrix = _cell(*simulate(CASES_EACH[-1], MATRIX_NIGHTS, MATRIX), "evidence", MATRIX_NIGHTS)
    print(f"\nEvidence over {MATRIX_NIGHTS} pairs, 3 variants on 2 lines, {CASES_EACH[-1]} cases: {matrix}")


def _cell(false: Counter[str], caught: Counter[str], rule: str, nights: int) -> str:
    return f"{false[rule] / nights:.1%} / {caught[rule] / nights:.1%}"


def simulate(
    cases_each: int, nights: int, scopes: Sequence[Scope] = MATRIX[:1]
) -> tuple[Counter[str], Counter[str]]:
    """By rule: unchanged nights with any alarm, and nights with an alarm on the WER that rose.

    It rises in one language of the first variant on the clean line.
    """
    chance, languages = np.random.default_rng(SEED), np.repeat(LANGUAGES, cases_each)
    false: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    first, harmed_scope = scopes[0], scopes[0]._replace(language=HARMED)
    for _ in range(nights):
        words, risk = chance.integers(8, 21, len(languages)), chance.beta(1.5, 8.5, len(languages))
        baseline, unchanged, harmed = (
            pd.concat(
                _night(
                    chance, languages, words, risk + rise * (languages == HARMED) * (scope == first)
                ).assign(variant=scope.variant, condition=scope.condition)
                for scope in scopes
            )
            for rise in (0, 0, RISE)
        )
        figures = [f for f in FIGURES.values() if f.is_main and f.statistic != "sum" and f.column in baseline]
        quiet = weigh_combinations(baseline, unchanged, scopes, LIMITS, figures=figures)
        false["evidence"] += any(
            found.verdict == "worse" for each in quiet.values() for found in each.values()
        )
        false["suite delta"] += _past_a_limit(quiet[first])
        false["language delta"] += any(map(_past_a_limit, quiet.values()))

        worse = weigh_combinations(baseline, harmed, scopes, LIMITS, figures=[FIGURES["indic_wer"]])
        caught["evidence"] += worse[harmed_scope]["indic_wer"].verdict == "worse"
        caught["suite delta"] += _past_a_limit(worse[first])
        caught["language delta"] += _past_a_limit(worse[first]) or _past_a_limit(worse[harmed_scope])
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
            "flags.cut_in": chance.random(turns) < FLAG_RATE,
            "flags.reply_truncated": chance.random(turns) < FLAG_RATE,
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
