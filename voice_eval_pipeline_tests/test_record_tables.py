from msgspec.structs import replace

from voice_eval_pipeline.records.result import Text, TurnError
from voice_eval_pipeline.records.tables import ROWS_AT_ONCE, from_table, to_table
from voice_eval_pipeline.records.turn import Event, ReplySound, Turn, TurnKey

KEY = TurnKey("bill", 1, "default", "clean")
ERROR = TurnError("ServerError", "the server failed", 503, "llm")
FAILED = Turn(key=KEY, attempts=2, error=ERROR, attempt_errors=[ERROR, replace(ERROR, status_code=None)])
PASSED = Turn(
    key=replace(KEY, turn=2),
    attempts=1,
    events=[Event("vad_end", 0.0), Event("tts_audio", 12.5, 0.0, 0)],
    usage={"audio_seconds": 2, "tts_bytes": 0},
    transcript=Text.digest(""),
    sound=ReplySound(None),
    notes=["a note"],
)


def test_records_come_back_as_they_went_whichever_of_them_have_gaps():
    turns = [FAILED, PASSED, PASSED, *[FAILED] * 2 * ROWS_AT_ONCE, PASSED]
    assert list(from_table(to_table(turns, Turn), Turn)) == turns


def test_no_table_keeps_private_text():
    told = replace(PASSED, error=replace(ERROR, detail="my OTP"), transcript=Text("0", 6, False, "my OTP"))
    assert "OTP" not in str(to_table([told], Turn).to_pylist())
