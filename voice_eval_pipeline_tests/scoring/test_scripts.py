import pytest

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
