# Calls the practice agent. Start that first, with: python suites/demo/agent.py
agent:
  protocol: twilio
  url: ws://127.0.0.1:8770
  price: free
cases:
  - {id: bill, language: hindi, audio: audio/hi-bill.ogg, reference: मेरा बिल पाँच सौ रुपये ज़्यादा आया है।}
  - {id: parcel, language: hindi, audio: audio/hi-parcel.ogg, reference: "मेरा पार्सल लखनऊ कब पहुँचेगा?"}
  - {id: ticket, language: hindi, audio: audio/hi-ticket.ogg, reference: सोमवार की दिल्ली वाली टिकट रद्द कर दो।}
execution:
  concurrency: 3
