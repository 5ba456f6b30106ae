# yaml-language-server: $schema=../docs/schemas/suite.schema.json
# A template for a nightly benchmark of Sarvam's live service. Running it spends money.
#   1. Replace the cases at the end, whose clips are synthetic, with turns from your own calls.
#   2. See what it would cost:  voice-eval plan suites/nightly.yaml
#   3. Set SARVAM_API_KEY, and run it once:  voice-eval materialize suites/nightly.yaml
#   4. Fit the gates to that report, then turn on automation.schedule.
# docs/suite.md lists every key.
version: 1
name: Nightly
mode: live

# Match your agent in production, or the figures describe another agent.
pipeline:
  # Each sentence is spoken while the LLM writes the next, as a real agent does.
  overlap: true
  stt:
    model: saaras:v3
    # 8000 for audio from a phone line. Clips are converted to this rate.
    sample_rate: 16000
    vad:
      high_sensitivity: false
  llm:
    model: sarvam-105b-conversations
    system_prompt: >-
      You are a support agent on a phone call. Answer in the caller's language, in one or two short
      sentences that sound natural when spoken.
    # The projected cost assumes that every reply is this long, and is spoken in full.
    max_tokens: 150
  tts:
    model: bulbul:v3
    speaker: shubh

execution:
  # Latency varies from call to call, and a p95 needs many turns.
  repetitions: 3
  # Only for transport, time-out and server faults. The projection counts every possible attempt.
  retries: 1
  concurrency: 2
  timeout_seconds: 60
  # For one run. A projection above it is refused, and no call is made that would pass it.
  budget_inr: 50

# A failed gate turns the run red, after the report has been written. Null skips a gate.
gates:
  max_indic_wer: 0.2
  min_configured_entity_recall: 0.95
  max_speech_end_to_audible_p95_ms: 3000
  min_success_rate: 0.99
  # An agent that cuts callers off looks quicker, so no limit on latency would catch it.
  max_cut_in_rate: 0.1
  # These would rise if a vendor began to write numbers as digits, which Indic WER forgives.
  max_normalized_wer: null
  max_normalized_cer: null
  # This leaves out the wait for END_SPEECH, which the caller does hear.
  max_eos_to_first_audio_p95_ms: null
  # A good mean can hide one bad language.
  each_language:
    max_indic_wer: 0.3

# How much worse than the baseline a run may be. A change must be more than noise, in any one language.
regression:
  gate_on: evidence
  max_indic_wer_increase: 0.02
  max_entity_recall_drop: 0.02
  max_speech_end_to_audible_p95_increase_ms: 250
  max_normalized_wer_increase: null
  max_eos_to_first_audio_p95_increase_ms: null
  max_cost_increase_percent: 15
  max_success_rate_drop: 0.01

# Reports hold digests in place of callers' words, unless this is true.
output:
  include_transcripts: false

# Nothing starts by itself until you turn it on, here or in the UI.
automation:
  schedule: false
  cron: 0 2 * * *
  timezone: Asia/Kolkata
  on_change: false
  on_request: false

# One case is one turn of one caller. Paths are relative to this file.
# For many cases, name a CSV, XLSX or JSONL table instead, as demo.yaml does.
cases:
  - id: hi-bill
    audio: demo/audio/hi-bill.ogg
    language: hi-IN
    reference: मेरा बिल पाँच सौ रुपये ज़्यादा आया है।
    # What must be heard for the call to succeed, with each spelling that you accept.
    entities:
      - {value: पाँच सौ, aliases: [500]}
    # Each tag gets its own figures, and can have its own gates.
    tags: [payments, numbers]
  - id: ta-parcel
    audio: demo/audio/ta-parcel.ogg
    language: ta-IN
    reference: என் பார்சல் மதுரைக்கு எப்போது வரும்?
    entities: [மதுரை]
    tags: [delivery]
  - id: en-ticket
    audio: demo/audio/en-ticket.ogg
    language: en-IN
    reference: Cancel my ticket to Pune on Friday.
    # Given to the LLM before the transcript.
    context: The caller has two bookings.
    entities: [Pune, Friday]
    tags: [travel]
