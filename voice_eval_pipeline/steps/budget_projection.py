"""`budget_projection`: what the suite would do and cost, and what is worth knowing before it does."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from voice_eval_pipeline.analysis.expectations import all_expectations
from voice_eval_pipeline.budget.usage import charges
from voice_eval_pipeline.callers.caller import Job, Utterance
from voice_eval_pipeline.errors import BudgetRefused
from voice_eval_pipeline.records.report import Plan, PlannedCase, PlannedCombination, Projection
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.steps.suite_config import CheckedSuite
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile


def project(checked: CheckedSuite) -> Projection:
    file, agent = checked.file, checked.agent
    by_unit = defaultdict[str, float](float)
    for variant in file.variants:
        for unit, inr in _on_one_line(checked, variant).items():
            by_unit[unit] += inr * len(file.conditions)
    seconds = sum(_seconds(checked, case) for case in file.suite.cases)
    amounts = (
        sum(by_unit.values()),
        by_unit["audio_seconds"] + by_unit["reply_audio_seconds"],
        *(
            by_unit[unit] + by_unit[f"caller_{unit}"]
            for unit in ("llm_prompt_tokens", "llm_completion_tokens", "tts_characters")
        ),
        seconds * file.runs_per_case * (file.suite.execution.retries + 1),
    )
    total, stt, llm_input, llm_output, tts, seconds = (round(amount, 6) for amount in amounts)
    return Projection(total, stt, llm_input, llm_output, tts, seconds, agent.projection_method)


def _on_one_line(checked: CheckedSuite, variant: str, *, at_most: bool = False) -> dict[str, float]:
    """Rupees by unit, for every allowed attempt at every case."""
    suite, usage = checked.file.suite, defaultdict[str, int](int)
    attempts = suite.execution.repetitions * (suite.execution.retries + 1)
    for case in suite.cases:
        for unit, count in checked.agent.usage_of(_job(checked, variant, case), at_most=at_most).items():
            usage[unit] += count * attempts
    return charges(usage, checked.agent.rates[variant])


def _job(checked: CheckedSuite, variant: str, case: Case) -> Job:
    """A job for the case, with only what is needed to price it."""
    said = [
        Utterance(t, place, checked.clips[t.clip].seconds if t.audio else 0.0)
        for place, t in case.placed_turns
    ]
    scripted = len(said) - len(case.answers)
    return Job(TurnKey(case.id, 1, variant, ""), case, said[:scripted], said[scripted:])


def _seconds(checked: CheckedSuite, case: Case) -> float:
    return sum(checked.clips[turn.clip].seconds for turn in case.all_turns if turn.audio)


def budget_projection(checked: CheckedSuite) -> Plan:
    file, suite, agent, projection = checked.file, checked.file.suite, checked.agent, project(checked)
    ceilings = (sum(_on_one_line(checked, name, at_most=True).values()) for name in file.variants)
    plan = Plan(
        suite=suite.name,
        mode=suite.mode,
        case_count=len(suite.cases),
        planned_runs=file.turn_count,
        maximum_attempts=file.turn_count * (suite.execution.retries + 1),
        budget_inr=suite.execution.budget_inr,
        within_budget=projection.total_inr <= suite.execution.budget_inr,
        projected_cost=projection,
        ceiling_inr=round(sum(ceilings) * len(file.conditions), 6),
        warnings=[*file.warnings, *checked.warnings],
        pricing=agent.price_snapshot(),
        cases=[
            PlannedCase(
                case.id,
                next((turn.audio for turn in case.all_turns), ""),
                case.language,
                round(_seconds(checked, case), 6),
                case.sorted_tags,
            )
            for case in suite.cases
        ],
    )
    if suite.mode != "mock" and plan.within_budget and plan.ceiling_inr > plan.budget_inr:
        plan.warnings = [
            *plan.warnings,
            f"if every call ran to its limit, the budget of ₹{plan.budget_inr:,.2f} would stop the run "
            f"early; one of ₹{plan.ceiling_inr + 0.005:,.2f} never would",
        ]
    if file.is_matrix:
        costs = {name: sum(_on_one_line(checked, name).values()) for name in file.variants}
        plan.combinations = [
            PlannedCombination(name, line, round(costs[name], 6))
            for name, line in product(costs, file.conditions)
        ]
    if suite.judge:
        plan.maximum_judge_calls = _most_judge_calls(file)
        if not checked.fixture_lacks_text:
            cap = suite.judge.budget_inr
            limit = "no judge.budget_inr limits them" if cap is None else f"they may cost ₹{cap:,.2f} more"
            calls = f"the judge's calls, of which there are at most {plan.maximum_judge_calls:,}"
            plan.warnings = [*plan.warnings, f"these costs and the budget leave out {calls}; {limit}"]
    return plan


def _most_judge_calls(file: SuiteFile) -> int:
    """One for each transcript, and one for each sentence that any reply is held to."""
    turns = [turn for case in file.suite.cases for turn in case.all_turns]
    sentences = sum(
        each.key == "judge" and (case.max_turns if case.is_adaptive and "outcome" not in each.place else 1)
        for case in file.suite.cases
        for each in all_expectations(case, file.suite)
    )
    transcripts = len(turns) if file.suite.output.include_transcripts else 0
    return (transcripts + sentences) * file.runs_per_case


def ceiling_inr(checked: CheckedSuite, rows: Iterable[Result]) -> float:
    """The most that holding the conversations of these rows again can cost."""
    file, agent = checked.file, checked.agent
    cases, total = {case.id: case for case in file.suite.cases}, 0.0
    for case_id, _, named, _ in {(row.case_id, row.repetition, row.variant, row.condition) for row in rows}:
        variant, case = named or next(iter(file.variants)), cases[case_id]
        total += agent.spend_inr(variant, agent.usage_of(_job(checked, variant, case), at_most=True))
    return total * (file.suite.execution.retries + 1)


def require_within_budget(file: SuiteFile, projection: Projection) -> None:
    if projection.total_inr > (budget_inr := file.suite.execution.budget_inr):
        raise BudgetRefused(
            f"{file.suite.name}: the projected ₹{projection.total_inr:,.2f} is over the budget of "
            f"₹{budget_inr:,.2f}, so nothing was sent; raise execution.budget_inr, or lower max_tokens, "
            "repetitions or retries"
        )
