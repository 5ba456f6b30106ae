"""An agent that is no pipeline and no phone call, written here and nowhere else."""

from contextlib import nullcontext

from voice_eval_pipeline.agents.interface import Agent, Charges, Session
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import ReplySound
from voice_eval_pipeline.steps import suite_config as checking


class Parrot(Agent, Session):
    """Answers Tamil 900 ms after the caller and the rest after 300, for ₹1 a turn. Its first try fails."""

    projection_method = "A rupee a turn."
    vendor, endpoints, rates, warmed_up = "aviary", ["the perch"], "a rupee", False

    def gives(self, variant):
        return frozenset()

    def describe(self, variant):
        return {"Bird": "parrot"}

    def config(self):
        return {"bird": "parrot"}

    def sent(self):
        return ["parrot"]

    def charges(self, variant, usage):
        return Charges(whole=usage.audio_seconds)

    def projected_usage(self, variant, case, seconds):
        return Usage(audio_seconds=len(seconds))

    def serve(self, clips):
        return nullcontext(lambda: self)

    async def converse(self, attempt):
        for _ in attempt.job.turns:
            await attempt.commit(log := attempt.begin_turn(), Usage(audio_seconds=1))
            if not self.warmed_up:
                self.warmed_up = True
                raise Fault(Kind.SERVER, "it was asleep")
            log.mark("speech_end", 0)
            log.mark("tts_audio", 900 if attempt.job.case.language == "ta-IN" else 300, 100)
            log.sound = ReplySound(0)


def test_it_is_budgeted_retried_gated_and_reported(project, monkeypatch):
    monkeypatch.setattr(checking, "agent_of", Parrot)
    gates = {"each_language": {"max_speech_end_to_audible_p95_ms": 500}}
    suite = project.suite([{"language": "hi"}, {"language": "ta"}], gates=gates, execution={"retries": 1})
    code, report = project.run(suite)
    assert (code, [gate["language"] for gate in report["gates"] if gate["status"] == "failed"]) == (
        1,
        ["ta-IN"],
    )
    assert [(row["attempts"], row["cost"]["total_inr"]) for row in report["results"]] == [(2, 1), (1, 1)]
    assert (report["spend"]["projected_inr"], report["spend"]["ledger_inr"]) == (4, 3)
    assert "900 ms" in (project.out / "report.html").read_text("utf-8")
