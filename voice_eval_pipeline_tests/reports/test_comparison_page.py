import re

import pytest

from voice_eval_pipeline.records.comparison import CaseChange, ConfigChange, Evidence
from voice_eval_pipeline.records.report import Difference, Gate
from voice_eval_pipeline.reports.pages.comparison import render_comparison
from voice_eval_pipeline_tests.reports.samples import comparison, section, words


def change(case_id, wer, candidate_status="passed"):
    return CaseChange(
        case_id=case_id,
        repetition=1,
        baseline_status="passed",
        candidate_status=candidate_status,
        normalized_wer_delta=wer,
        eos_to_first_audio_delta_ms=None,
    )


def test_the_mode_the_verdict_and_the_evidence_come_first():
    top = words(render_comparison(comparison(mode="mock"))).partition("Paired change")[0]
    assert top.startswith("mock")
    assert "Against the baseline, normalized WER increase: +0.250 is above the limit of +0.020" in top
    assert "worse Tamil: Normalized WER mean +0.250 (+0.125 to +0.375)" in top


def test_a_limit_that_fails_in_several_languages_has_one_line():
    same = {"name": "WER increase", "status": "failed", "limit": 0.02, "unit": "ratio"}
    gates = [
        Gate(delta=delta, language=language, figure="normalized_wer", **same)
        for language, delta in ((None, 0.2), ("hi-IN", 0.1), ("ta-IN", 0.3))
    ]
    top = words(render_comparison(comparison(gates=gates))).partition("More than noise?")[0]
    assert "3 of 3 regression gates failed" in top and top.count("WER increase") == 1
    assert "+0.200 is above the limit of +0.020; worst in ta-IN (+0.300), hi-IN (+0.100)" in top


def test_both_sides_stand_beside_the_paired_change():
    shown = words(section(render_comparison(comparison()), "suite"))
    assert "Normalized WER mean 0.250 0.500 +0.250 +0.125 to +0.375 60 worse" in shown


def test_an_inconclusive_change_is_no_finding():
    evidence = Evidence({"normalized_wer": Difference(0.25, None, 1, "inconclusive")}, {}, {})
    page = render_comparison(comparison(evidence=evidence))
    assert "No change is shown to be worse or better" in section(page, "findings")


def test_a_worse_tag_survives_the_cap():
    tags = {f"tag-{n}": {"normalized_wer": Difference(0.5, None, 2, "inconclusive")} for n in range(50)}
    tags["zz"] = {"success_rate": Difference(-0.5, (-0.6, -0.4), 40, "worse")}
    shown = words(section(render_comparison(comparison(evidence=Evidence({}, {}, tags))), "tags"))
    assert shown.index("zz") < shown.index("tag-0")


def test_settings_and_the_turns_that_got_worse_are_listed():
    page = render_comparison(
        comparison(
            config_diff=[ConfigChange("pipeline.stt.vad.min_speech_frames", None, 4)],
            cases=[
                change("a", 0.1),
                change("healed", -0.5),
                change("b", 0.4),
                change("lost", None, "failed"),
            ],
        )
    )
    assert words(section(page, "configuration")).endswith("pipeline.stt.vad.min_speech_frames null 4")
    turns = words(section(page, "cases"))
    assert "b +0.400 a +0.100" in turns
    assert "lost passed failed" in turns
    assert "healed" not in turns


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [("never ask", "always ask", ["never ", "always "]), ("the OTP", "the\nOTP", ["the ", "the↵"])],
)
def test_an_edit_deep_in_a_prompt_is_shown(old, new, marked):
    start = " ".join(f"rule{n}" for n in range(300))
    edit = ConfigChange("pipeline.llm.system_prompt", f"{start} {old} {start}", f"{start} {new} {start}")
    table = section(render_comparison(comparison(config_diff=[edit])), "configuration")
    assert re.findall(r"<mark[^>]*>([^<]*)", table) == marked
    assert "… rule294" in words(table) and "rule100" not in table


def test_an_edit_to_a_private_prompt_is_one_row():
    changes = [
        ConfigChange(f"{owner}pipeline.llm.system_prompt.{field}", *values)
        for owner in ("", "variants.quick.")
        for field, values in (("characters", (481, 482)), ("sha256", ("a" * 64, "b" * 64)))
    ]
    changes.append(ConfigChange("variants.quick.pipeline.llm.max_tokens", 50, 60))
    shown = words(section(render_comparison(comparison(config_diff=changes)), "configuration"))
    assert shown.partition("Candidate ")[2] == (
        "pipeline.llm.system_prompt changed; its text is private variants.quick.pipeline.llm.max_tokens 50 60"
    )
