# Calls the practice agent. Start that first, with: python suites/demo/agent.py
agent:
  protocol: twilio
  url: ws://127.0.0.1:8770
  price: free
cases:
  - {id: bill, language: hindi, audio: audio/hi-bill.ogg}
  - {id: parcel, language: hindi, audio: audio/hi-parcel.ogg}
  - {id: ticket, language: hindi, audio: audio/hi-ticket.ogg}
execution:
  concurrency: 3
