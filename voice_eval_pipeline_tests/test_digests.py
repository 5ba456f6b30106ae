import hashlib

from voice_eval_pipeline.records.digests import KEY_VARIABLE, differ, text_digest

OTP = "482913"
PLAIN = hashlib.sha256(OTP.encode()).hexdigest()


def test_digests_can_be_compared_under_one_key_and_with_those_from_before_it(monkeypatch):
    assert text_digest(OTP) == PLAIN
    monkeypatch.setenv(KEY_VARIABLE, "the old secret")
    old = text_digest(OTP)
    monkeypatch.setenv(KEY_VARIABLE, "the new secret\n")
    new = text_digest(OTP)
    monkeypatch.setenv(KEY_VARIABLE, "the new secret")
    assert len({PLAIN, old[-64:], new[-64:]}) == 3
    others = [text_digest(OTP), PLAIN, text_digest("482914"), old]
    assert [differ(new, other) for other in others] == [False, False, True, None]
