# yaml-language-server: $schema=../docs/schemas/suite.schema.json
# Needs no agent and spends nothing: the calls go to a simulator on loopback, which plays a fixture.
# The voices are synthetic, the sentences are model-written, and every timing and price is invented. The agent
# cuts in once and stops once for a backchannel, so that the report has something to draw.
# To call your own agent, remove `mode` and `mock_events`, and set its protocol, url and price.
version: 1
name: Phone calls (demo)
mode: simulated
mock_events: demo/call-events.json

agent:
  protocol: exotel
  url: wss://staging.example.com/ws
  price: free
  # Transcribes the replies, for `says`.
  stt:
    provider: sarvam
  # Shorter than the defaults, to keep the demo quick.
  quiet_ms: 700
  filler_wait_ms: 700
  hang_up_wait_ms: 700

execution:
  concurrency: 6
  timeout_seconds: 30

gates:
  max_speech_end_to_audible_p95_ms: 1800
  max_barge_in_stop_p95_ms: 800
  # Wider than the default of 0, so that the two planted faults do not fail the demo.
  max_cut_in_rate: 0.1
  max_false_stop_rate: 0.5

cases:
  - id: hi-bill
    language: hi-IN
    turns:
      - audio: demo/audio/hi-bill.ogg
        expect: {says: ["500"]}
      - audio: demo/audio/hi-block-card.ogg
        interrupt_after_ms: 1200
        expect: {hangs_up: true}
  - id: hi-parcel
    language: hi-IN
    turns:
      - audio: demo/audio/hi-parcel.ogg
      - dtmf: "4821#"
  - id: ta-refund
    language: ta-IN
    turns:
      - audio: demo/audio/ta-refund.ogg
      # A clip's first word stands in for an "mm-hm".
      - {audio: demo/audio/ta-parcel.ogg, end_ms: 500, backchannel_after_ms: 800}
  - id: ta-otp
    language: ta-IN
    turns:
      - audio: demo/audio/ta-otp.ogg
      - {audio: demo/audio/ta-block-card.ogg, interrupt_after_ms: 1000}
  - id: en-refund
    language: en-IN
    turns:
      - audio: demo/audio/en-refund.ogg
      - {audio: demo/audio/en-block-card.ogg, end_ms: 600, backchannel_after_ms: 800}
  - id: en-ticket
    language: en-IN
    turns:
      - audio: demo/audio/en-ticket.ogg
        expect: {says: [Friday]}
      - audio: demo/audio/en-recharge.ogg
