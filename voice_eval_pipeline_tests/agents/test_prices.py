import json
from datetime import date, timedelta

import pytest

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.budget.usage import charges, stale_prices
from voice_eval_pipeline.suite.loading import load_suite

DAY = date(2026, 1, 1)
DOLLARS = {"currency": "USD", "retrieved_at": str(DAY)}
AT_90 = {"exchange_rates": {"USD": {"inr": 90, "retrieved_at": str(DAY)}}}


def plan(project, **sections):
    done = project.cli("plan", project.suite(**sections))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def rates(project, **sections):
    return agent_of(load_suite(project.suite(**sections))).rates["default"]


def test_the_projection_covers_every_attempt_variant_and_line(project):
    pipeline = {"llm": {"system_prompt": "Be brief.", "max_tokens": 100}}
    # A second of audio, 28 characters in, 100 tokens out and 400 characters spoken.
    attempt = 30 / 3600 + 7 * 15 / 1e6 + 100 * 60 / 1e6 + 400 * 30 / 1e4
    assert plan(project, pipeline=pipeline)["projected_cost"]["total_inr"] == round(attempt, 6)
    matrix = plan(
        project,
        pipeline=pipeline,
        execution={"repetitions": 5, "retries": 2},
        variants=[{"name": "a"}, {"name": "b", "pipeline": {"llm": {"temperature": 1}}}],
        conditions=[{"name": "phone", "telephone": True}],
        intelligibility={},
    )
    listening = 40 * 30 / 3600
    assert matrix["projected_cost"]["total_inr"] == round((attempt + listening) * 5 * 3 * 2 * 2, 6)


def test_the_ceiling_covers_every_line(project):
    lines = [{"name": "phone", "telephone": True}, {"name": "soft", "gain_db": -9}]
    assert plan(project, conditions=lines)["ceiling_inr"] == pytest.approx(3 * plan(project)["ceiling_inr"])


@pytest.mark.parametrize(
    ("stage", "provider"), [("stt", "deepgram"), ("stt", "openai"), ("llm", "openai"), ("tts", "openai")]
)
def test_a_paid_provider_without_a_price_is_refused(project, stage, provider):
    done = project.cli("plan", project.suite(pipeline={stage: {"provider": provider, "model": "m"}}))
    assert done.returncode == 2
    assert "a price" in done.stderr


def test_a_foreign_price_needs_an_exchange_rate_and_is_charged_through_it(project):
    other = {"provider": "openai", "model": "m"}
    pipeline = {
        "stt": other | {"price": DOLLARS | {"per_hour": 0.5}},
        "llm": other | {"price": DOLLARS | {"input_per_million_tokens": 1, "output_per_million_tokens": 4}},
        "tts": other | {"speaker": "v", "price": DOLLARS | {"per_10k_characters": 0.2}},
    }
    refused = project.cli("plan", project.suite(pipeline=pipeline))
    assert (refused.returncode, "add USD" in refused.stderr) == (2, True)
    # Cached tokens without a price of their own cost as much as the others.
    units = (
        "audio_seconds",
        "llm_prompt_tokens",
        "llm_cached_tokens",
        "llm_completion_tokens",
        "tts_characters",
    )
    usage = dict(zip(units, (3600, 10**6, 10**5, 10**6, 10**4), strict=True))
    found = charges(usage, rates(project, pipeline=pipeline, pricing=AT_90))
    assert list(found.values()) == pytest.approx([45, 81, 9, 360, 18])


def test_cached_tokens_are_part_of_the_prompt(project):
    usage = {"llm_prompt_tokens": 10**6, "llm_cached_tokens": 400_000}
    assert sum(charges(usage, rates(project)).values()) == pytest.approx(0.6 * 15 + 0.4 * 5)


def test_a_models_list_price_holds_unless_the_suite_states_one(project):
    flash = {"tts": {"model": "bulbul:v4-flash"}}
    assert rates(project, pipeline=flash)["tts_characters"].inr == 20
    stated = rates(project, pipeline=flash, pricing={"tts_inr_per_10k_characters": 25})
    assert stated["tts_characters"].inr == 25


def test_local_models_cost_nothing(project):
    local = dict.fromkeys(("stt", "llm", "tts"), {"provider": "local"})  # noqa: RUF024
    found = rates(project, pipeline=local).values()
    assert {rate.inr for rate in found} == {0}


def test_every_price_in_use_warns_once_it_is_over_90_days_old(project):
    def deepgram(day):
        price = DOLLARS | {"per_hour": 1, "retrieved_at": day}
        return {
            "name": f"of-{day}",
            "pipeline": {"stt": {"provider": "deepgram", "model": "nova", "price": price}},
        }

    sections = {
        "pricing": AT_90 | {"retrieved_at": str(DAY)},
        "variants": [deepgram(str(DAY)), deepgram("2026-03-01")],
    }
    file = load_suite(project.suite(**sections))
    priced = file.suite.pricing, agent_of(file).stages, []
    assert stale_prices(*priced, DAY + timedelta(90)) == []
    warnings = stale_prices(*priced, DAY + timedelta(91))
    assert [warning.partition(" of 2026-01-01")[0] for warning in warnings] == [
        "the USD exchange rate",
        "the price of nova",
        "the price snapshot",
    ]
    assert set(warnings) <= set(plan(project, **sections)["warnings"])
