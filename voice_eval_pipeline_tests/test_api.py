import subprocess
import sys

import pandas as pd
import pytest

from voice_eval_pipeline import Report, load_report, run_suite, score, score_frame
from voice_eval_pipeline.errors import VoiceEvalError


def heard(transcript):
    return {"stt": [{"at_ms": 400, "type": "data", "transcript": transcript}]}


def test_one_pair():
    scored = score("दो सौ रुपये भेजो", "₹200 भेज", language="hindi", entities=["200", {"value": "भेजो"}])
    assert (scored.raw_wer, scored.indic_wer, scored.edits.indic_wer.substitutions) == (1, 1 / 3, 1)
    assert (scored.entity_recall, scored.missed_entities) == (0.5, ("भेजो",))
    assert score("a", "b", alternative_references=["b"]).indic_wer == 0
    assert score("a", "a").entity_recall is None


def test_loanwords_and_the_glossary():
    pair = "पेटीएम से लोन", "Paytm से loan"
    assert score(*pair, loanwords=False).indic_wer == 2 / 3
    assert score(*pair, loanwords=False, glossary=[["Paytm", "पेटीएम"]]).indic_wer == 1 / 3
    with pytest.raises(ValueError, match=r"glossary\[0\]: must be a list"):
        score(*pair, glossary=["Paytm", "पेटीएम"])


def test_a_frame_keeps_its_rows_and_gains_scores():
    frame = pd.DataFrame(
        {
            "reference": ["तेरा रुपये", "pay forty", "hello"],
            "hypothesis": ["₹13", "pay 14", None],
            "language": ["mr", None, "en"],
            "entities": [["13"], "40 | pay", None],
        },
        index=[7, 7, "x"],
    )
    scored = score_frame(frame, language="en")
    assert list(scored.indic_wer) == [0, 0.5, 1]
    assert list(scored.entity_recall.fillna(-1)) == [1, 0.5, -1]
    assert list(scored.index) == [7, 7, "x"] and "indic_wer" not in frame
    assert score_frame(frame.iloc[:0]).empty


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"reference": ["a"]}, "no column hypothesis"),
        ({"reference": ["007"], "hypothesis": [7]}, "row 0: .*dtype=str"),
        ({"reference": ["a"], "hypothesis": ["a"], "language": ["hindy"]}, "row 0: .*did you mean hi-IN"),
    ],
)
def test_a_bad_frame_is_refused(columns, problem):
    with pytest.raises(ValueError, match=problem):
        score_frame(pd.DataFrame(columns))


def test_a_suite_is_run_and_its_report_loaded(project):
    stages = {"llm": None, "tts": None}
    suite = project.mock_suite([{"reference": "pay forty now"}], [heard("pay 14 now")], pipeline=stages)
    run = run_suite(suite, project.out)
    assert (run.passed, run.outcome, run.exit_code) == (False, "regression", 1)
    assert run.report.aggregates.suite.quality["indic_wer"].mean == pytest.approx(1 / 3, abs=1e-6)
    assert isinstance(run.report, Report) and load_report(project.out) == run.report


def test_a_refusal_is_raised_with_its_reason(project):
    with pytest.raises(VoiceEvalError, match="absent"):
        run_suite("absent.yaml", project.out)
    with pytest.raises(VoiceEvalError, match="schema_version"):
        load_report(project.fixture([]))


def test_scoring_loads_nothing_heavy():
    code = (
        "import sys; from voice_eval_pipeline import score; score('दो', '2', language='hi'); "
        "print({'dagster', 'pandas', 'pydantic', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_latin_letters_are_the_wrong_script_for_hindi_and_not_for_hinglish():
    texts = "मेरा कार्ड बंद करो", "mera card band karo"
    assert [score(*texts, language=name).wrong_script for name in ("hindi", "hinglish")] == [True, False]
