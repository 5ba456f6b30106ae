import asyncio
import time
from email.utils import formatdate

import pytest

from voice_eval_pipeline.faults import Fault, Kind, Retries, refusal, seconds_to_wait


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), (" 0.5 ", 0.5), ("", 0), ("soon", 0), ("-3", 0), ("nan", 0), ("inf", 86_400)],
)
def test_retry_after_in_seconds(header, seconds):
    assert seconds_to_wait(header) == seconds


def test_retry_after_as_a_date():
    assert seconds_to_wait(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)
    assert seconds_to_wait("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert seconds_to_wait("Wed, 21 Oct 99999999999 07:28:00 GMT") == 0


def test_a_fault_shows_none_of_the_vendors_words():
    fault = Fault(Kind.VENDOR, "it failed", 400, "my PIN", body="my PIN")
    assert str(fault) == "it failed"
    assert "PIN" not in repr(fault)


def test_a_status_that_is_none_and_words_that_are_no_text_are_tamed():
    nested = []
    for _ in range(5000):
        nested = [nested]
    fault = refusal(10**30, None, nested)
    assert (fault.kind, fault.status_code, len(fault.detail) < 100) == (Kind.VENDOR, None, True)


def test_a_setting_that_a_reasoning_model_refuses_names_the_fix():
    assert "max_tokens_field" in refusal(400, "unsupported_parameter").message


@pytest.mark.parametrize(
    ("statuses", "patience", "allowed"),
    [
        ([500, 408, 500], 0, [True, True, False]),
        ([400], 300, [False]),
        ([429], 0, [False]),
        # The pauses are about 0.5, 1 and 2 s.
        ([429, 429, 429], 2, [True, True, False]),
        ([429, 429, 500, 500, 500], 300, [True, True, True, True, False]),
    ],
)
def test_two_retries_go_to_server_faults_and_patience_to_rate_limits(statuses, patience, allowed):
    retries = Retries(2, asyncio.Event(), patience)
    assert [retries.allow(refusal(status)) for status in statuses] == allowed


def test_a_run_that_stops_does_not_sit_out_its_pause():
    async def wait():
        retries = Retries(0, asyncio.Event(), 3600)
        assert retries.allow(Fault(Kind.RATE_LIMIT, "", retry_after_seconds=3000))
        asyncio.get_running_loop().call_soon(retries.stopping.set)
        await asyncio.wait_for(retries.wait(), 30)

    asyncio.run(wait())
