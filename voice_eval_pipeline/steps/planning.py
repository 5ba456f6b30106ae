"""`budget_projection`: what the suite would do and cost, and what is worth knowing before it does."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

from voice_eval_pipeline.agents.interface import Charges
from voice_eval_pipeline.errors import BudgetRefused
from voice_eval_pipeline.records.digests import KEY_VARIABLE, current_key
from voice_eval_pipeline.records.plan import Plan, PlannedCase, PlannedCombination, Projection
from voice_eval_pipeline.records.result import Result, Usage
from voice_eval_pipeline.steps.checking import CheckedSuite
from voice_eval_pipeline.suite.case import Case, CaseTurn

FEW_WORDS = 3


def budget_projection(checked: CheckedSuite) -> Plan:
    file, suite, agent = checked.file, checked.file.suite, checked.agent
    seconds = [checked.seconds(case) for case in suite.cases]
    attempts = suite.execution.repetitions * (suite.execution.retries + 1)

    def on_one_line(variant: str, usage: Callable[[str, Case, Sequence[float]], Usage]) -> Charges:
        each = (
            agent.charges(variant, usage(variant, *case)) for case in zip(suite.cases, seconds, strict=True)
        )
        return Charges(*(sum(amounts) * attempts for amounts in zip(*each, strict=True)))

    def in_all(amounts: Sequence[float]) -> float:
        return round(sum(amounts) * len(file.conditions), 6)

    projected = {variant: on_one_line(variant, agent.projected_usage) for variant in file.variants}
    charges = Charges(*map(in_all, zip(*projected.values(), strict=True)))
    projection = Projection(
        total_inr=in_all([each.spend for each in projected.values()]),
        stt_inr=round(charges.stt + charges.checking, 6),
        llm_input_inr=charges.llm_input,
        llm_output_inr=charges.llm_output,
        tts_inr=charges.tts,
        audio_seconds=in_all([sum(map(sum, seconds)) * attempts] * len(projected)),
        method=agent.projection_method,
    )
    plan = Plan(
        suite=suite.name,
        mode=suite.mode,
        case_count=len(suite.cases),
        planned_runs=file.turn_count,
        maximum_attempts=file.turn_count * (suite.execution.retries + 1),
        budget_inr=suite.execution.budget_inr,
        within_budget=projection.total_inr <= suite.execution.budget_inr,
        projected_cost=projection,
        ceiling_inr=in_all([on_one_line(variant, agent.ceiling_usage).spend for variant in file.variants]),
        warnings=[*file.warnings, *checked.warnings],
        pricing=agent.price_snapshot(),
        cases=[
            PlannedCase(
                case.id, case.conversation[0].audio, case.language, round(sum(each), 6), case.sorted_tags
            )
            for case, each in zip(suite.cases, seconds, strict=True)
        ],
    )
    if suite.mode != "mock" and plan.within_budget and plan.ceiling_inr > plan.budget_inr:
        plan.warnings = [
            *plan.warnings,
            f"if every call ran to its limit, the budget of ₹{plan.budget_inr:,.2f} would stop the run "
            f"early; one of ₹{plan.ceiling_inr + 0.005:,.2f} never would",
        ]
    if file.is_matrix:
        plan.combinations = [
            PlannedCombination(variant, line, round(projected[variant].spend, 6))
            for variant, line in product(projected, file.conditions)
        ]
    if suite.judge:
        plan.maximum_judge_calls = file.turn_count // (len(file.variants) * len(file.conditions))
    return plan


def ceiling_inr(checked: CheckedSuite, rows: Iterable[Result]) -> float:
    """The most that holding the conversations of these rows again can cost."""
    file, agent = checked.file, checked.agent
    cases, total = {case.id: case for case in file.suite.cases}, 0.0
    for case_id, _, named, _ in {(row.case_id, row.repetition, row.variant, row.condition) for row in rows}:
        variant, case = named or next(iter(file.variants)), cases[case_id]
        total += agent.charges(variant, agent.ceiling_usage(variant, case, checked.seconds(case))).spend
    return total * (file.suite.execution.retries + 1)


def guessable_text_warnings(checked: CheckedSuite) -> Iterator[str]:
    """For `plan` alone: in every night's report it would only teach people to pass over warnings."""
    suite = checked.file.suite
    if suite.mode != "live" or suite.output.include_transcripts or current_key():
        return
    if ids := [case.id for case in suite.cases if any(map(_is_guessable, case.conversation))]:
        yield (
            f"in {len(ids):,} of the cases, such as {ids[0]}, numbers, entities or short texts can be "
            f"guessed from their digests in report.json; if they are secret, set {KEY_VARIABLE}"
        )


def _is_guessable(turn: CaseTurn) -> bool:
    words = turn.reference or turn.text or turn.dtmf
    return bool(turn.entities) or 0 < len(words.split()) <= FEW_WORDS or any(map(str.isdigit, words))


def require_within_budget(plan: Plan) -> None:
    if not plan.within_budget:
        raise BudgetRefused(
            f"{plan.suite}: the projected ₹{plan.projected_cost.total_inr:,.2f} is over the budget of "
            f"₹{plan.budget_inr:,.2f}, so nothing was sent; raise execution.budget_inr, or lower max_tokens, "
            "repetitions or retries"
        )
