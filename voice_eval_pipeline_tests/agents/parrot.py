"""An agent that is no pipeline and no phone call, as another package would provide it."""

from voice_eval_pipeline.agents.interface import Agent, Session
from voice_eval_pipeline.budget.usage import Rate
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.records.turn import ReplySound


class Parrot(Agent, Session):
    """Repeats what it is told after `options.wait_ms`, for ₹1 a seed. Its first try fails."""

    projection_method = "A seed a turn."
    is_awake = False

    def describe(self, variant):
        return {"Bird": "parrot"}

    def why_uncheckable(self, variant, key, item):
        return None

    def own_rates(self, variant):
        return {"seeds": Rate(1)}

    def projected_usage(self, variant, case, turns):
        return {"seeds": len(turns)}

    def sessions(self, clips, servers):
        return lambda: self

    async def converse(self, attempt):
        while log := await attempt.next_turn():
            await log.commit(seeds=1)
            if not self.is_awake:
                self.is_awake = True
                raise Fault(Kind.SERVER, "it was asleep")
            self._answer(log, log.said.stated.text, self.settings[log.key.variant].options["wait_ms"])

    async def replay(self, attempt, entry_of):
        while log := await attempt.next_turn():
            script = entry_of(log.key).agent
            self._answer(log, script.text, script.reply[0].at_ms)

    def _answer(self, log, words, wait_ms):
        log.mark("speech_end", 0)
        log.mark("tts_audio", wait_ms, 100)
        log.sound, log.spoken.response = ReplySound(0), words
