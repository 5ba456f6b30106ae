import hashlib
import json

import pytest

from voice_eval_pipeline.judge.rubrics import INTENT_ENTITY, LLM_WER, REPLY, MalformedVerdict, MeaningVerdict


def reply(**changes):
    verdict = dict.fromkeys(MeaningVerdict.__struct_fields__, "") | {"intent_score": 1, "entity_score": 0.5}
    return json.dumps(verdict | changes)


@pytest.mark.parametrize(
    "text",
    [
        reply(),
        f"Here it is:\n```json\n{reply()}\n```",
        f"<think>Perhaps {reply(intent_score=0)}</think>\n{reply()}",
        reply(intent_score=1.0, missing_entities=None, preserved_entities=[], confidence="high"),
    ],
)
def test_a_clear_verdict_is_read_in_any_wrapping(text):
    assert INTENT_ENTITY.parse(text) == MeaningVerdict("", 1, "", "", "", "", 0.5)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"intent_score": 1}',
        f"The caller said {reply()}, which I cannot score.",
        reply() + reply(intent_score=0),
        *(reply(intent_score=score) for score in (2, -1, 0.5, True, "secret", None)),
        *(reply(entity_score=score) for score in (1.01, -1, 85, float("nan"), True, "secret", None)),
    ],
)
def test_anything_else_is_malformed_and_not_quoted(text):
    with pytest.raises(MalformedVerdict) as refusal:
        INTENT_ENTITY.parse(text)
    assert "secret" not in str(refusal.value)


def test_the_word_false_is_not_true():
    with pytest.raises(MalformedVerdict):
        LLM_WER.parse('{"reasoning": "", "equivalent": "false"}')


def test_a_changed_rubric_gets_a_new_version():
    digests = {
        rubric.label: hashlib.sha256(rubric.instructions.encode()).hexdigest()[:12]
        for rubric in (INTENT_ENTITY, LLM_WER, REPLY)
    }
    assert digests == {
        "intent-entity/v1": "fbf5a1214d51",
        "llm-wer/v1": "d9d2711a5954",
        "reply/v1": "a80f285cbd27",
    }
