"""What a suite is expected to cost at most, known before any client is imported."""

import math
from collections.abc import Mapping

from voice_eval_pipeline.budget.rates import rates_for
from voice_eval_pipeline.records.plan import Projection
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.pipeline import Pipeline

CHARACTERS_PER_TOKEN = 4
MOST_PROJECTED_CHARACTERS = 2500
# Slow speech, so that the length of a spoken reply is rarely underestimated.
SPOKEN_CHARACTERS_PER_SECOND = 10
METHOD = (
    "Every allowed attempt: STT seconds rounded up, LLM input at 4 characters a token, LLM output at "
    "max_tokens, and TTS at 4 characters for each of those tokens, up to 2500."
)


def billed_seconds(seconds: float) -> int:
    return max(1, math.ceil(round(seconds, 6)))


def estimated_tokens(*texts: str) -> int:
    return math.ceil(len("\n".join(texts)) / CHARACTERS_PER_TOKEN)


def projected_usage(file: SuiteFile, pipeline: Pipeline, case: Case, seconds: float) -> Usage:
    """For one attempt."""
    usage = Usage(audio_seconds=billed_seconds(seconds))
    characters = len(case.reference)
    if llm := pipeline.llm:
        usage.llm_prompt_tokens = estimated_tokens(llm.system_prompt, case.context, case.reference)
        usage.llm_completion_tokens = llm.max_tokens
        characters = min(MOST_PROJECTED_CHARACTERS, CHARACTERS_PER_TOKEN * llm.max_tokens)
    if pipeline.tts:
        usage.tts_characters = characters
        if file.suite.intelligibility:
            usage.reply_audio_seconds = billed_seconds(characters / SPOKEN_CHARACTERS_PER_SECOND)
    return usage


def project(
    file: SuiteFile, pipelines: list[Pipeline], lines: int, seconds: Mapping[str, float]
) -> Projection:
    """For these pipelines on that many lines. `seconds` is the length of each case's `audio`."""
    execution = file.suite.execution
    attempts = lines * execution.repetitions * (execution.retries + 1)
    stt = llm_input = llm_output = tts = audio = 0.0
    for pipeline in pipelines:
        rates = rates_for(file, pipeline)
        for case in file.suite.cases:
            usage = projected_usage(file, pipeline, case, seconds[case.audio])
            charges = rates.charges(usage)
            stt += charges.stt + rates.listening(usage)
            llm_input += charges.llm_input
            llm_output += charges.llm_output
            tts += charges.tts
            audio += seconds[case.audio]
    amounts = (stt + llm_input + llm_output + tts, stt, llm_input, llm_output, tts, audio)
    total, stt, llm_input, llm_output, tts, audio = (round(amount * attempts, 6) for amount in amounts)
    return Projection(total, stt, llm_input, llm_output, tts, audio, METHOD)
