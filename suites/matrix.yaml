# yaml-language-server: $schema=../docs/schemas/suite.schema.json
# Three stacks on a clean line and on a noisy phone line: voice-eval run suites/matrix.yaml --out out/matrix
# Simulated, like the demo: the trade-off on its leaderboard is written into the fixture.
version: 1
name: Which stack? (demo)
mode: simulated
mock_events: demo/matrix-events.json

pipeline:
  overlap: true
  llm:
    max_tokens: 200
    tools:
      - name: get_emi
        description: The next instalment of a loan, in rupees.
        parameters: {type: object, properties: {loan_id: {type: string}}, required: [loan_id]}

# Each is laid over `pipeline`, and the others are paired against the first. Those two are only being
# explored. Without `gated: false`, one that is past a limit would fail the run.
variants:
  - name: patient
  - name: eager
    gated: false
    pipeline:
      stt:
        vad: {high_sensitivity: true}
  - name: reasoning
    gated: false
    pipeline:
      llm: {model: sarvam-105b, reasoning_effort: low}

# The clean line always runs too.
conditions:
  - name: noisy-phone
    telephone: true
    noise_snr_db: 10
    gates: {max_indic_wer: 0.25, min_configured_entity_recall: 0.75}

execution:
  concurrency: 30
  budget_inr: 500

gates:
  max_normalized_wer: null
  max_normalized_cer: null
  max_indic_wer: 0.1
  min_configured_entity_recall: 0.9

# Against a promoted baseline, a change fails when it is more than noise, in any one language.
regression:
  gate_on: evidence
  max_indic_wer_increase: 0.02
  max_entity_recall_drop: 0.02
  max_speech_end_to_audible_p95_increase_ms: 250
  max_normalized_wer_increase: null
  max_eos_to_first_audio_p95_increase_ms: null

cases: demo/cases.csv
