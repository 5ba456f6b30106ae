import pytest

from voice_eval_pipeline.metrics.fillers import is_filler

FILLERS = ["One moment.", "Sure, let me check that for you.", "कृपया प्रतीक्षा करें", "ek minute ji", "ஒரு நிமிஷம்"]
ANSWERS = [
    "Okay.",
    "",
    "5 minutes.",
    "I will wait.",
    "मैं इंतज़ार करती हूँ",
    "One minute?",
    "One moment. It is due.",
]


@pytest.mark.parametrize("reply", FILLERS + ANSWERS)
def test_a_filler_only_asks_the_caller_to_wait(reply):
    assert is_filler(reply) is (reply in FILLERS)
