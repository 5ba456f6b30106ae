import json
from typing import Literal

import pytest

from voice_eval_pipeline.fields import (
    Hidden,
    Private,
    Public,
    Scored,
    Section,
    Unsent,
    Use,
    declarations,
    declared_values,
)
from voice_eval_pipeline.reports.documents import json_chunks, parse_report, without_text
from voice_eval_pipeline.steps.suite_config import suite_config
from voice_eval_pipeline.suite.config import redact_config, with_defaults
from voice_eval_pipeline.suite.model import Suite
from voice_eval_pipeline_tests.vendor import turn

DEEPGRAM = {"provider": "deepgram", "model": "nova-3", "price": "free"}
AGENT = {"protocol": "twilio", "url": "ws://127.0.0.1:9", "price": "free"}
# What a fingerprint leaves out. A capture made under an old default would pass for one made under the new.
SENT_DEFAULTS = {
    "Stt": {"provider": "sarvam", "language": "unknown", "mode": "transcribe", "sample_rate": 16000}
    | {"chunk_ms": 250, "realtime_pacing": True},
    "Vad": {"high_sensitivity": False, "signals": True},
    "Llm": {"provider": "sarvam", "temperature": 0.2, "max_tokens": 500},
    "Tts": {"provider": "sarvam", "pace": 1, "temperature": 0.6, "codec": "wav", "sample_rate": 24000},
    "Pipeline": {"overlap": False, "max_tool_rounds": 3},
    "PhoneSettings": {"sample_rate": 8000, "greeting_wait_ms": 3000, "reply_wait_ms": 8000, "quiet_ms": 1500}
    | {"yields_by": "clear", "caller_level_dbfs": -23, "noise_floor_dbfs": -60},
}


def sections(model=Suite):
    yield model
    for field in declarations(model).values():
        for inner in field.sections:
            yield from sections(inner)


def test_every_field_declares_who_may_see_it():
    silent = {
        f"{model.__name__}.{name}"
        for model in sections()
        for name, field in declarations(model).items()
        if not field.visibility and not field.sections
    }
    assert silent == set(), "wrap its type in Public, Masked, Private or Hidden"


def test_no_default_that_is_sent_has_changed():
    fields = {model.__name__: declarations(model) for model in sections()}
    found = {name: {key: fields[name][key].default for key in keys} for name, keys in SENT_DEFAULTS.items()}
    assert found == SENT_DEFAULTS, "raise DIGEST_VERSION, and migrate the old one"


class Backend(Section):
    method: Public[str] = "GET"
    headers: Hidden[dict[str, str]] = {}


class Answer(Section):
    when: Private[tuple[str, ...]] = ()
    backend: Scored[Backend | None] = None
    note: Unsent[Public[str]] = ""
    undeclared: int = 0


class Caller(Section):
    answers: tuple[Answer, ...] = ()


def test_values_are_gathered_by_their_use_at_any_depth_and_without_defaults():
    answer = Answer(when=["कब"], backend=Backend(headers={"a": "b"}), note="n", undeclared=7)
    caller = Caller(answers=[answer, Answer(when=[], undeclared=0)])
    assert declared_values(caller, Use.SENT) == {"answers": [{"when": ["कब"], "undeclared": 7}, {}]}
    assert declared_values(caller, Use.SCORED) == {"answers": [{"backend": {"headers": {"a": "b"}}}, {}]}


def test_a_key_that_two_kinds_share_is_as_private_as_either_says():
    class Other(Section):
        method: Literal["PUT"] = "PUT"

    assert declarations(Backend, Other)["method"].visibility == declarations(Answer)["when"].visibility


def test_a_key_that_this_release_does_not_know_is_private_wherever_it_is():
    unknown = {"later": {"who": ["Asha", 482913]}, "flag": 482913}
    config = unknown | {"pipeline": {"llm": unknown}, "cases": [{"id": "a", "turns": [unknown]} | unknown]}
    redacted = redact_config(config)
    assert not {"Asha", "482913"} & set(json.dumps(redacted).replace('"', " ").replace("]", " ").split())
    assert (redacted["cases"][0]["id"], redact_config(redacted)) == ("a", redacted)


def test_a_tag_may_have_the_name_of_a_key():
    config = {"gates": {"by_tag": {"context": {"max_normalized_wer": 0.1}, "value": {"min_success_rate": 1}}}}
    assert redact_config(config) == config


def test_a_setting_that_an_older_config_lacks_counts_as_its_default():
    filled = with_defaults({"pipeline": {"tts": None, "overlap": True}})["pipeline"]
    assert (filled["max_tool_rounds"], filled["overlap"], filled["tts"]) == (3, True, None)


def test_keypad_digits_and_parameters_are_in_no_report_or_baseline(project):
    keypad = {"audio": "", "reference": "", "speech_end_ms": None, "dtmf": "7391#"}
    agent = AGENT | {"parameters": {"loan": "LN4567"}}
    suite = project.mock_suite([keypad], [{"agent": {"reply": [{"at_ms": 300, "for_ms": 600}]}}], agent=agent)
    suite.write_text(suite.read_text().replace('"audio": "", ', ""))
    project.run(suite)
    project.run(suite, "--include-transcripts", out=project.folder / "shown")
    assert project.cli("baseline", suite, "--promote", "shown/report.json").returncode == 0
    assert '"7391#"' in (project.folder / "shown/report.json").read_text()
    for path in (*project.out.iterdir(), project.data / "support/baseline/mock.json"):
        assert not any(text in path.read_text() for text in ("7391#", "LN4567")), path


def test_a_baseline_keeps_no_vendors_error_text(project):
    suite = project.mock_suite([{}, {}], [turn(), {"error": "cannot parse: my PIN is 7391"}])
    project.run(suite, "--include-transcripts")
    shown = (project.out / "report.json").read_bytes()
    kept = b"".join(json_chunks(without_text(parse_report(shown, "report.json"))))
    assert (b"my PIN" in shown, b"my PIN" in kept) == (True, False)


@pytest.mark.parametrize(
    ("case", "sections", "sent", "scored"),
    [
        ({"context": "A rider."}, {}, True, False),
        ({"reference": "other", "tags": ["a"]}, {}, False, True),
        ({"expect": {"says": ["cab"]}}, {}, False, True),
        ({}, {"expect": {"never_says": ["OTP"]}}, False, True),
        ({}, {"pricing": {"stt_inr_per_hour": 1}}, False, True),
        ({}, {"pipeline": {"stt": {"base_url": "ws://127.0.0.1:9"}}}, True, False),
        ({}, {"pipeline": {"stt": {"api_key_env": "OTHER"}, "llm": {"max_tokens": 500}}}, False, False),
        ({"audio": "./clip.wav"}, {"gates": {"max_normalized_wer": 1}, "name": "other"}, False, False),
    ],
)
def test_each_digest_follows_what_is_declared(project, case, sections, sent, scored):
    plain = suite_config(project.suite())
    changed = suite_config(project.suite([case], **sections))
    assert changed.fingerprints["en-IN"].startswith("v2-")
    assert (changed.fingerprints != plain.fingerprints, changed.scoring_digests != plain.scoring_digests) == (
        sent,
        scored,
    )


def test_deepgram_has_a_fingerprint_for_each_endpointing(project):
    def fingerprint(**vad):
        return suite_config(project.suite(pipeline={"stt": DEEPGRAM | {"vad": vad}})).fingerprints

    assert fingerprint() == fingerprint(silence_ms=500) != fingerprint(silence_ms=10)


def test_another_transcriber_of_replies_needs_no_new_call(project):
    def fingerprint(**agent):
        return suite_config(project.suite(agent=AGENT | agent)).fingerprints

    assert fingerprint() == fingerprint(stt=DEEPGRAM) != fingerprint(quiet_ms=700)


@pytest.mark.parametrize(
    ("before", "after", "loosened"),
    [
        (
            {"variants": [{"name": "a"}, {"name": "b"}]},
            {"variants": [{"name": "a"}, {"name": "b", "gated": False}]},
            "variants.b.gated",
        ),
        (
            {"variants": [{"name": "a", "gates": {"max_normalized_wer": 0.1}}]},
            {"variants": [{"name": "a", "gates": {"max_normalized_wer": 0.2}}]},
            "variants.a.gates.max_normalized_wer",
        ),
        ({}, {"regression": {"max_indic_wer_increase": None}}, "regression.max_indic_wer_increase"),
        ({}, {"regression": {"max_success_rate_drop": None}}, "regression.max_success_rate_drop"),
    ],
)
def test_a_comparison_names_each_way_of_loosening_a_gate_once(project, before, after, loosened):
    for name, sections in (("before", before), ("after", after)):
        project.run(project.mock_suite([{}], [turn()], **sections), out=project.folder / name)
    project.cli("compare", "before", "after", "--out", "out")
    warnings = json.loads((project.out / "report.json").read_text())["warnings"]
    assert [warning.split()[3] for warning in warnings if "loosened" in warning] == [loosened]
