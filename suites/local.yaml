# yaml-language-server: $schema=../docs/schemas/suite.schema.json
# Real open models on this machine, with no key: `make local`. The first run downloads them from Hugging Face.
# The clips are synthetic English; docs/open-models.md has results on human speech.
version: 1
name: Open models

pipeline:
  overlap: true
  stt:
    provider: local
    model: openai/whisper-base
    language: en-IN
  llm:
    provider: local
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    temperature: 0
    max_tokens: 40
  tts:
    provider: local
    speaker: en_US-ljspeech-medium

execution:
  timeout_seconds: 300

# Loose, because Whisper finds the synthetic voice hard.
gates:
  max_normalized_wer: null
  max_normalized_cer: null
  max_indic_wer: 0.5
  min_configured_entity_recall: 0.4
  # Latency here measures your processor; set a limit once you know it.
  max_eos_to_first_audio_p95_ms: null

# Against a promoted baseline, a change fails when it is more than noise, in any one language.
regression:
  gate_on: evidence
  max_indic_wer_increase: 0.02
  max_entity_recall_drop: 0.02
  max_speech_end_to_audible_p95_increase_ms: 250
  max_normalized_wer_increase: null
  max_eos_to_first_audio_p95_increase_ms: null

cases:
  - id: refund
    audio: demo/audio/en-refund.ogg
    reference: Where is my refund for order 4821?
    entities: [4821]
  - id: block-card
    audio: demo/audio/en-block-card.ogg
    reference: Please block my debit card right now.
    entities: [debit card]
  - id: recharge
    audio: demo/audio/en-recharge.ogg
    reference: Recharge my phone with two hundred rupees.
    entities:
      - {value: two hundred, aliases: [200]}
  - id: ticket
    audio: demo/audio/en-ticket.ogg
    reference: Cancel my ticket to Pune on Friday.
    entities: [Friday]
  - id: parcel
    audio: demo/audio/en-parcel.ogg
    reference: The parcel has not reached Jaipur yet.
    entities: [parcel]
  # A typed turn needs no audio. The model must find the answer in the conversation so far.
  - id: delivery-day
    history:
      - {role: user, content: "Where is my parcel?"}
      - {role: assistant, content: Your parcel will arrive on Friday.}
    text: On which day will my parcel arrive?
    expect:
      says: [Friday]
