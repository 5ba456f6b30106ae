"""`reply_transcripts`: the words of the agent's spoken replies. Each is paid for once, and then kept.

It reads the stored speech, so a recogniser that failed or was changed never means measuring again.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.servers import stage_servers
from voice_eval_pipeline.audio.decoding import Sound, decode
from voice_eval_pipeline.fields import Use, declared_values
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.turn import SpeechKey, Transcript
from voice_eval_pipeline.steps.raw_stage_timings import account_of
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.batches import measuring_alone
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, remove

if TYPE_CHECKING:
    from voice_eval_pipeline.budget.ledger import Budget
    from voice_eval_pipeline.measure.transcribing import Speech


def reply_transcripts(run: Run, languages: Sequence[str]) -> None:
    """Transcribes the replies that have no transcript yet. A failure is recorded, and tried again later."""
    if run.file.suite.mode == "mock" or not run.agent.transcribers:
        return
    # Imported only now, since a replay needs no client and no ledger.
    from voice_eval_pipeline.budget.ledger import Budget

    captures = [source.capture for source in run.sources(languages).values() if source.capture.has_text]
    with measuring_alone(run.batch, languages):
        _transcribe(run.agent, captures, Budget(run.workspace.ledger, account_of(run)))


def _transcribe(agent: Agent, captures: Sequence[Capture], budget: "Budget") -> None:
    from voice_eval_pipeline.measure.loop import run_measuring
    from voice_eval_pipeline.measure.transcribing import Transcriber

    if pending := [speech for capture in captures for speech in _untranscribed(agent, capture)]:
        with stage_servers(agent.file, list(agent.transcribers.values())) as servers:
            run_measuring(Transcriber(agent, servers, budget).run(pending))


def _untranscribed(agent: Agent, capture: Capture) -> Iterator["Speech"]:
    from voice_eval_pipeline.measure.transcribing import Speech

    cases, output = {case.id: case for case in agent.file.suite.cases}, agent.file.suite.output
    keeps_no_audio = "retain_audio" in output.model_fields_set and not output.retain_audio

    def keep(key: SpeechKey, transcript: Transcript) -> None:
        others = [
            each for each in _paid_for(capture.transcript(key)) if each.transcriber != transcript.transcriber
        ]
        capture.keep_transcript(key, replace(transcript, earlier=others))
        if keeps_no_audio and transcript.text is not None:
            remove(capture.speech_path(key))

    for conversation in capture.kept().values():
        variant = conversation.key.variant
        if not (stt := agent.transcribers.get(variant)):
            continue
        language = agent.languages(variant, cases[conversation.key.case_id]).voice
        transcriber = digest(declared_values(stt, Use.SENT), stt.base_url, language)
        for key in dict.fromkeys(key for attempt in conversation.attempts for key in attempt.speech_keys):
            stored, path = capture.transcript(key), capture.speech_path(key)
            known = next((each for each in _paid_for(stored) if each.transcriber == transcriber), None)
            if known and stored and stored.transcriber != transcriber:
                keep(key, known)
            elif not known and path.exists():
                yield Speech(key, language, transcriber, partial(_read, path), partial(keep, key))


def _paid_for(stored: Transcript | None) -> list[Transcript]:
    """Each transcript that any recogniser has made of one reply."""
    every = [replace(stored, earlier=[]), *stored.earlier] if stored else []
    return [each for each in every if each.text is not None]


def _read(path: Location) -> Sound:
    return decode(path.read_bytes())
