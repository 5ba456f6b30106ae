"""Finds, before anything is spent, each limit on a figure that the suite can never have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.metrics.figures import WAITS
from voice_eval_pipeline.metrics.metric import Metric, Need
from voice_eval_pipeline.records.report import Scope
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.limits import (
    DEFAULT_REGRESSION_LIMITS,
    FIGURE_BY_KEY,
    FIGURE_BY_REGRESSION_KEY,
    stated_for,
)

NEEDS: dict[Need, str] = {
    "expectations": "an expectation that the run can check",
    "judge": "a pipeline's transcripts, a judge and output.include_transcripts",
    "entities": "a pipeline's transcripts, and a turn with entities",
    "call": "a call",
    "backchannel": "a call with a backchannel",
    "silent_turn": "a call with a silent turn",
    "text_backend": "a text backend",
    "pipeline": "a pipeline",
    "stt": "a pipeline that is sent audio",
    "llm": "a pipeline with an LLM",
    "tts": "a pipeline with a TTS",
    "stt_and_tts": "a pipeline that is sent audio and has a TTS",
    "intelligibility": "a pipeline with a TTS and intelligibility",
    "timed_caller": "a call, or a pipeline that is sent audio in real time",
    "timed_wait": "a call, or a pipeline that is sent audio in real time and has a TTS",
    "spoken_reply": "a call, or a pipeline with a TTS",
    "written_reply": "a text backend, or a pipeline with an LLM",
    "reply_words": "a text backend, a pipeline with an LLM, or a call with agent.stt",
}


def limits_without_a_figure(agent: Agent) -> list[str]:
    """A problem for each. Such a limit would fail every run, or every run that has a baseline."""
    file, found = agent.file, dict[str, None]()
    for variant, line in product(file.variants.values(), file.conditions.values()):
        if not (variant.gated and line.gated):
            continue
        sections = [each for each in (file.suite.gates, variant.gates, line.gates) if each]
        for scope, cases in _cohorts(agent, {tag for each in sections for tag in each.by_tag}):
            limits = stated_for(scope, sections)
            metrics = {key: FIGURE_BY_KEY[key].metric for key in limits if limits[key] is not None}
            places = {f"gates.{key}": metric for key, metric in metrics.items()}
            if scope == Scope():
                places |= _other_limits(agent, variant.name)
            for place, metric in places.items():
                if metric.needs and not _is_met(metric, agent, variant.name, cases):
                    # One that the whole suite cannot meet is not named again for each language.
                    is_local = _is_met(metric, agent, variant.name, file.suite.cases)
                    where = f" for {scope.language or f'the tag {scope.tag}'}" if is_local else ""
                    where += f" in the variant {variant.name}" if file.suite.variants else ""
                    why = f"that figure needs {NEEDS[metric.needs]}"
                    found[f"{place}: cannot be met{where}, since {why}; remove the limit or make it null"] = (
                        None
                    )
    return list(found)


def _cohorts(agent: Agent, tags: set[str]) -> Iterator[tuple[Scope, Sequence[Case]]]:
    yield Scope(), agent.file.suite.cases
    yield from ((Scope(language=code), cases) for code, cases in agent.file.cases_by_language.items())
    tagged = defaultdict(list)
    for case in agent.file.suite.cases if tags else ():
        for tag in tags.intersection(case.tags):
            tagged[Scope(tag=tag)].append(case)
    yield from sorted(tagged.items(), key=lambda each: str(each[0].tag))


def _other_limits(agent: Agent, variant: str) -> dict[str, Metric]:
    """The judge's limits, and the regression limits that a comparison would not skip."""
    suite = agent.file.suite
    limits = {
        f"judge.{key}": FIGURE_BY_KEY[key].metric
        for key in ("min_intent_accuracy", "min_entity_score")
        if getattr(suite.judge, key, None) is not None
    }
    for key, limit in suite.regression.limits.items():
        figure = FIGURE_BY_REGRESSION_KEY[key]
        if limit in (None, DEFAULT_REGRESSION_LIMITS.get(key)):
            continue
        if figure not in WAITS[:2] or agent.offers(variant, suite.cases) & {"call", "stt_and_tts"}:
            limits[f"regression.{key}"] = figure.metric
    return limits


def _is_met(metric: Metric, agent: Agent, variant: str, cases: Sequence[Case]) -> bool:
    suite, offered = agent.file.suite, agent.offers(variant, cases)
    turns = (turn for case in cases for turn in case.all_turns)
    match metric.needs:
        case "expectations" if "outcome" in metric.against:
            return any(case.outcome or case.greeting for case in cases)
        case "expectations":
            return bool(suite.expect) or any(turn.expect for turn in turns)
        case "judge":
            return "stt" in offered and bool(suite.judge) and suite.output.include_transcripts
        case "entities":
            return "stt" in offered and any(turn.entities for turn in turns)
        case "backchannel":
            return "call" in offered and any(turn.backchannel_after_ms is not None for turn in turns)
        case "silent_turn":
            return "call" in offered and any(turn.silence_ms for turn in turns)
    return metric.needs in offered
