import pytest

from voice_eval_pipeline.languages import names_either_script, resolve_language
from voice_eval_pipeline.scoring.scripts import in_wrong_script


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("hi-IN", "मेरा credit card statement download करो"),
        ("hi-IN", "OK sir"),
        ("hi-IN", "१२३ ... 45"),
        ("hi-IN", ""),
        ("en-IN", "please say नमस्ते to her"),
        ("od-IN", "ମୋ ନାମ"),
        ("sat-IN", "ᱡᱚᱦᱟᱨ"),
        ("mni-IN", "ꯈꯨꯔꯨꯝꯖꯔꯤ"),
        ("mni-IN", "খুরুমজরি"),
        ("ur-IN", "میرا نام"),
        ("unknown", "你好"),
    ],
)
def test_right_script(language, text):
    assert not in_wrong_script(text, language)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("hi-IN", "میرا بل بھیجو"),
        ("hi-IN", "mera bill bhejo"),
        ("hi-IN", "I am sorry, I cannot help with that, राम"),
        ("te-IN", "ना पेरु రాము"),
        ("pa-IN", "सत"),
        ("en-IN", "मेरा bill भेजो"),
        ("ta-IN", "谢谢观看"),
    ],
)
def test_wrong_script(language, text):
    assert in_wrong_script(text, language)


@pytest.mark.parametrize(
    ("typed", "code"), [("Hinglish", "hi-IN"), ("tanglish", "ta-IN"), ("mr_Latn-IN", "mr-IN")]
)
def test_a_mixed_language_is_the_language_in_either_script(typed, code):
    assert (resolve_language(typed), names_either_script(typed), names_either_script(code)) == (
        code,
        True,
        False,
    )


def test_either_script_allows_latin_and_no_other():
    texts = "mera bill bhejo", "मेरा बिल भेजो", "میرا بل بھیجو"
    assert [in_wrong_script(text, "hi-IN", either_script=True) for text in texts] == [False, False, True]
