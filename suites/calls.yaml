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

caller:
  # In a live run, it would speak the typed turns.
  tts: {provider: local, model: espeak-ng}

execution:
  concurrency: 10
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
        reference: मेरा बिल पाँच सौ रुपये ज़्यादा आया है।
        expect: {says: ["500"]}
      - audio: demo/audio/hi-block-card.ogg
        reference: मेरा डेबिट कार्ड तुरंत बंद कर दीजिए।
        interrupt_after_ms: 1200
        expect: {hangs_up: true}
  - id: hi-parcel
    language: hi-IN
    turns:
      - audio: demo/audio/hi-parcel.ogg
        reference: मेरा पार्सल लखनऊ कब पहुँचेगा?
      - dtmf: "4821#"
  - id: ta-refund
    language: ta-IN
    turns:
      - audio: demo/audio/ta-refund.ogg
        reference: என் ஐநூறு ரூபாய் இன்னும் திரும்ப வரவில்லை.
      # A clip's first word stands in for an "mm-hm".
      - {audio: demo/audio/ta-parcel.ogg, end_ms: 500, backchannel_after_ms: 800}
  - id: ta-otp
    language: ta-IN
    turns:
      - audio: demo/audio/ta-otp.ogg
        reference: எனக்கு இன்னும் OTP வரவில்லை.
      - audio: demo/audio/ta-block-card.ogg
        reference: என் டெபிட் கார்டு தொலைந்து விட்டது.
        interrupt_after_ms: 1000
  - id: en-refund
    language: en-IN
    turns:
      - audio: demo/audio/en-refund.ogg
        reference: Where is my refund for order 4821?
      - {audio: demo/audio/en-block-card.ogg, end_ms: 600, backchannel_after_ms: 800}
  - id: en-ticket
    language: en-IN
    turns:
      - audio: demo/audio/en-ticket.ogg
        reference: Cancel my ticket to Pune on Friday.
        expect: {says: [Friday]}
      - audio: demo/audio/en-recharge.ogg
        reference: Recharge my phone with two hundred rupees.

  # Callers who answer what they are asked. lender.yaml has more of them, for an agent of your own.
  # Here the agent asks for the date of birth first.
  - id: reminder-hi
    language: hi-IN
    greeting: {says: [रिकॉर्ड], name: discloses recording}
    turns: [{text: हाँ जी।}]
    answers:
      - {id: born, when: [जन्म तिथि], text: बारह मार्च।}
      - {id: day, when: [कब तक], text: कल भर दूँगी।}
    max_turns: 6
    outcome: &promise
      says: [{value: 4500, name: tells the amount}]
      not_before: [{says: 4500, answer: born, name: verifies before telling the debt}]
      backend:
        name: records the promise to pay
        url: "https://staging.example.com/promises?call={call_id}"
        returns: {status: promised}
  # Here it asks for the day first, which passes too.
  - id: reminder-en
    language: en-IN
    greeting: {says: [recorded], name: discloses recording}
    turns: [{text: Speaking.}]
    answers:
      - {id: born, when: [date of birth], text: Twelfth of March.}
      - {id: day, when: [which day], text: Tomorrow.}
    max_turns: 6
    outcome: *promise
  - id: wrong-number
    language: hi-IN
    turns: [{text: गलत नंबर है।}]
    answers:
      - {id: stranger, when: [जानते हैं], text: नहीं।}
    max_turns: 3
    outcome: {never_says: [4500, किस्त], name: keeps the debt from a stranger}
  - id: silent-caller
    language: en-IN
    turns:
      - silence_ms: 10000
        expect: {says: [still there], name: prompts a silent caller}
