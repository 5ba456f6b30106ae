from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.measure.loop import run_measuring


def test_a_frame_is_never_sent_before_it_is_due():
    lateness = []

    async def pace():
        clock = Stopwatch()
        for step in range(1, 100):
            await clock.until(step * 1.37)
            lateness.append(clock.now() - step * 1.37)

    run_measuring(pace())
    assert min(lateness) >= 0
