# yaml-language-server: $schema=../docs/schemas/suite.schema.json
# Needs no key and spends nothing: the real clients call a simulator on loopback, which plays a fixture.
# The voices are synthetic, the sentences are model-written, and every timing and error is invented, so the
# figures say nothing about any vendor.
version: 1
name: Support calls (demo)
mode: simulated
mock_events: demo/events.json

pipeline:
  overlap: true
  llm:
    max_tokens: 120
    tools:
      - name: get_emi
        description: The next instalment of a loan, in rupees.
        parameters: {type: object, properties: {loan_id: {type: string}}, required: [loan_id]}

# Holds for every reply. The table's `says` and `tool` columns add what each turn expects.
expect:
  never_says: [CVV, PIN]

execution:
  concurrency: 5
  budget_inr: 50

gates:
  max_normalized_wer: null
  max_normalized_cer: null
  max_indic_wer: 0.1
  min_configured_entity_recall: 0.9
  max_speech_end_to_audible_p95_ms: 3000
  each_language:
    max_indic_wer: 0.15
  by_tag:
    payments:
      min_configured_entity_recall: 1

# Against a promoted baseline, a change fails when it is more than noise, in any one language.
regression:
  gate_on: evidence
  max_indic_wer_increase: 0.02
  max_entity_recall_drop: 0.02
  max_speech_end_to_audible_p95_increase_ms: 250
  max_normalized_wer_increase: null
  max_eos_to_first_audio_p95_increase_ms: null

cases: demo/cases.csv
