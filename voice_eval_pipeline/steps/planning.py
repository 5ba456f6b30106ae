"""`budget_projection`: what the suite would do and cost, and what is worth knowing before it does."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import product

from voice_eval_pipeline.budget.projection import project
from voice_eval_pipeline.budget.rates import price_snapshot, stale_prices
from voice_eval_pipeline.errors import BudgetRefused
from voice_eval_pipeline.languages import iso_code
from voice_eval_pipeline.providers.registry import LOCAL, SARVAM, SUCCESSORS
from voice_eval_pipeline.records.plan import Plan, PlannedCase, PlannedCombination
from voice_eval_pipeline.steps.checking import CheckedSuite
from voice_eval_pipeline.suite.file import FALLBACK_VOICE, SuiteFile, voice_language


def budget_projection(checked: CheckedSuite) -> Plan:
    file, suite = checked.file, checked.file.suite
    seconds = {typed: clip.seconds for typed, clip in checked.clips.items()}
    projection = project(file, list(file.variants.values()), len(file.conditions), seconds)
    runs = len(suite.cases) * file.turns_per_case
    plan = Plan(
        suite=suite.name,
        mode=suite.mode,
        case_count=len(suite.cases),
        planned_runs=runs,
        maximum_attempts=runs * (suite.execution.retries + 1),
        budget_inr=suite.execution.budget_inr,
        within_budget=projection.total_inr <= suite.execution.budget_inr,
        projected_cost=projection,
        warnings=list(dict.fromkeys(_warnings(checked))),
        pricing=price_snapshot(file),
        cases=[
            PlannedCase(case.id, case.audio, case.language, round(seconds[case.audio], 6), case.sorted_tags)
            for case in suite.cases
        ],
    )
    if file.is_matrix:
        costs = {name: project(file, [each], 1, seconds).total_inr for name, each in file.variants.items()}
        plan.combinations = [
            PlannedCombination(v, line, costs[v]) for v, line in product(costs, file.conditions)
        ]
    if suite.judge:
        plan.maximum_judge_calls = len(suite.cases) * suite.execution.repetitions
    return plan


def require_within_budget(plan: Plan) -> None:
    if not plan.within_budget:
        raise BudgetRefused(
            f"{plan.suite}: the projected ₹{plan.projected_cost.total_inr:,.2f} is over the budget of "
            f"₹{plan.budget_inr:,.2f}, so nothing was sent; raise execution.budget_inr, or lower max_tokens, "
            "repetitions or retries"
        )


def _warnings(checked: CheckedSuite) -> Iterator[str]:
    file = checked.file
    yield from stale_prices(file, datetime.now(UTC).date())
    if file.suite.mode == "live":
        for stage in file.stages:
            if stage.facts.vendor == SARVAM and stage.model in SUCCESSORS:
                yield f"the vendor has retired {stage.model}; its successor is {SUCCESSORS[stage.model]}"
    if checked.fixture_lacks_text:
        yield "the fixture has no text, so references stand in for transcripts and accuracy is not tested"
    yield from _voice_warnings(file)


def _voice_warnings(file: SuiteFile) -> Iterator[str]:
    for tts in filter(None, (pipeline.tts for pipeline in file.variants.values())):
        for language, cases in file.cases_by_language.items():
            unchosen = [case for case in cases if not (case.tts_language or tts.language)]
            if unchosen and voice_language(unchosen[0], tts) != language:
                yield f"{language} has no voice, so it is answered in {FALLBACK_VOICE}; set tts_language"
        if tts.facts.vendor == LOCAL:
            voices = {voice_language(case, tts) for case in file.suite.cases}
            if foreign := sorted(code for code in voices if iso_code(code) != tts.speaker.partition("_")[0]):
                yield f"the voice {tts.speaker} cannot speak {', '.join(foreign)}; those timings mean little"
