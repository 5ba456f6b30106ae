import pytest

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.reports.pages.timeline import TimedTurn, draw_timeline, show_moment


def turn(caller, *agent, **more):
    return TimedTurn(1, Span(*caller), [Span(*span) for span in agent], **more)


@pytest.mark.parametrize(
    ("turns", "silences"),
    [
        # The wait for a greeting and for a reply, but not the caller's own pause.
        ([turn((2000, 3000), (500, 1000), (3700, 5000))], [(0, 5, "500 ms"), (30, 7, "700 ms")]),
        # A breath inside a reply is no silence, and a long pause is.
        ([turn((0, 1000), (900, 2000), (2400, 3000), (8000, 9000))], [(30, 50, "5,000 ms")]),
        ([turn((0, 1000), is_unanswered=True), turn((6000, 7000), (7000, 8000))], [(10, 50, "no reply")]),
        ([turn((0, 1000), is_unanswered=True)], [(10, 90, "no reply")]),
        # The caller keeps silent, and the agent prompts or does not.
        ([turn((2000, 2000), (0, 2000), (2800, 4000))], [(20, 8, "800 ms")]),
        ([turn((2000, 2000), (0, 2000.001))], [(20, 80, "silence")]),
    ],
)
def test_the_silences_in_which_the_caller_waited_are_drawn(turns, silences):
    drawn = draw_timeline(turns, length_ms=10_000)
    assert [(bar.left, bar.width, bar.label) for bar in drawn.silences] == silences


def test_a_moment_is_shown_as_a_player_would():
    assert [show_moment(ms) for ms in (0, 8460, 59_999, 64_200)] == ["0:00.0", "0:08.4", "0:59.9", "1:04.2"]
