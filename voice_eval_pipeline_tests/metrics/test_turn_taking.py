from dataclasses import replace

import pytest

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.audio.voice_quality import VoiceQuality
from voice_eval_pipeline.metrics.turn_taking import (
    Cut,
    Exchange,
    TurnTaking,
    measure_recorded_turn,
    measure_turn,
    recorded_exchanges,
)

ANSWERED = TurnTaking(
    speech_end_to_audible=800, longest_silence=800, reply_length=1200, no_response=False, cut_in=False
)
UNANSWERED = TurnTaking(no_response=True, cut_in=False)


def turn(*agent, caller=(5000, 6000), clears=(), **more):
    """Also checks that the stored events give the same."""
    spans = [Span(*span) for span in agent]
    exchange = Exchange(Span(*caller), spans, 3000, **{"until_ms": 20_000, "clears": clears} | more)
    stored = Exchange.from_events(sorted(exchange.events(), key=lambda event: event.at_ms))
    assert measure_turn(stored) == measure_turn(exchange)
    return measure_turn(exchange)


def test_the_wait_runs_from_the_last_word_to_the_first_sound():
    assert turn((6800, 7500), (7700, 8000)) == ANSWERED


def test_the_silence_behind_a_filler_is_the_longest_and_no_part_of_the_replys_length():
    assert turn((6800, 7200), (10_700, 11_500)) == replace(ANSWERED, longest_silence=3500)


def test_a_reply_that_the_caller_spoke_over_has_no_length():
    assert turn((6800, 8000), until_ms=7500) == replace(ANSWERED, reply_length=None)


def test_a_prompt_after_the_callers_silence_is_in_no_other_latency():
    silent = {"caller": (5000, 5000), "silent": True}
    assert turn((7500, 9000), **silent) == TurnTaking(idle_prompt=2500)
    assert turn(**silent) == TurnTaking()


@pytest.mark.parametrize("agent", [[], [(1000, 3000)]])
def test_a_reply_that_is_missing_is_no_response(agent):
    assert turn(*agent) == UNANSWERED


def test_a_reply_that_is_too_late_is_no_response_and_is_still_timed():
    taken = turn((9001, 9900))
    assert (taken.no_response, taken.speech_end_to_audible) == (True, 3001)


def test_speech_after_the_callers_next_words_is_not_this_turns_reply():
    assert turn((8500, 9000), until_ms=8200) == UNANSWERED


def test_only_the_first_turn_has_a_greeting():
    assert turn((240, 2000), (6800, 8000), first=True) == replace(ANSWERED, greeting=240)
    assert turn((6800, 8000), first=True) == ANSWERED


def test_a_yield_is_timed_from_the_callers_first_word():
    expected = replace(ANSWERED, barge_in_stop=300, did_not_yield=False)
    assert turn((4000, 5300), (6800, 8000), clears=[5300]) == expected
    assert turn((4000, 5300), (6800, 8000), clears=None) == expected


@pytest.mark.parametrize(("end", "clears"), [(5018, None), (5400, []), (5400, [4500]), (5200, [5900])])
def test_a_reply_that_ended_by_itself_is_not_a_yield(end, clears):
    assert turn((4600, end), (6800, 8000), clears=clears) == ANSWERED


def test_a_pause_between_sentences_is_not_a_yield():
    assert turn((4000, 5200), (5600, 8500), clears=None) == TurnTaking(
        barge_in_stop=3500, no_response=True, cut_in=False, did_not_yield=True
    )


def test_talking_through_an_interruption_is_no_answer_to_it():
    assert turn((4000, 9500)).no_response is True
    assert turn((4000, 9500), may_have_queued=True).no_response is None
    answered = turn((4000, 9500), (10_200, 11_000))
    assert (answered.no_response, answered.longest_silence) == (False, 700)


def test_a_quick_reply_after_a_yield_is_not_the_old_one_going_on():
    taken = turn((4000, 5300), (5700, 9000), caller=(5000, 5400), clears=[5300])
    assert (taken.barge_in_stop, taken.speech_end_to_audible, taken.did_not_yield) == (300, 300, False)


def test_an_agent_that_cuts_in_has_a_wait_only_if_it_stops_and_answers_again():
    assert turn((5500, 8000)) == TurnTaking(
        longest_silence=0, reply_length=2500, no_response=False, cut_in=True
    )
    assert turn((5300, 5700), (6800, 8000)) == replace(ANSWERED, cut_in=True, reply_length=1600)
    assert turn((5300, 5700)) == replace(UNANSWERED, cut_in=True)


@pytest.mark.parametrize(
    ("end", "clears", "false_stop"),
    [(5200, [5200], True), (6100, [6100], False), (9000, [], False), (5600, [], None), (4900, [], None)],
)
def test_a_backchannel_owes_no_reply_and_should_not_stop_the_agent(end, clears, false_stop):
    taken = turn((4000, end), caller=(5000, 5300), clears=clears, backchannel=True)
    assert taken == TurnTaking(false_stop=false_stop)


def test_a_stop_for_the_next_turns_interruption_is_not_a_false_stop():
    taken = turn((4000, 5900), caller=(5000, 5300), clears=[5900], backchannel=True, until_ms=5600)
    assert taken.false_stop is False


def heard(*agent, dbfs=(-22,), dropouts=(), cuts=(), **more):
    levels = {start: dbfs[place % len(dbfs)] for place, (start, _) in enumerate(agent)}
    quality = VoiceQuality(levels, [Span(start, start + ms) for start, ms in dropouts])
    return turn(*agent, quality=quality, cuts=[Cut(*cut) for cut in cuts], **more)


def test_a_call_whose_sound_was_not_checked_is_not_free_of_its_faults():
    checked = replace(ANSWERED, reply_choppy=False, reply_cut_off=False, reply_too_quiet=False)
    assert (turn((6800, 8000)), heard((6800, 8000))) == (ANSWERED, checked)


@pytest.mark.parametrize(("dbfs", "too_quiet"), [((-22, -39), False), ((-22, -41), True), ((-41, -22), True)])
def test_the_greeting_and_the_reply_must_each_be_loud_enough(dbfs, too_quiet):
    assert heard((200, 3000), (6800, 8000), dbfs=dbfs, first=True).reply_too_quiet is too_quiet


@pytest.mark.parametrize(
    ("starts", "ms", "choppy"),
    [
        ((7000, 7500, 8000), 40, True),
        ((7000, 7500), 200, False),
        ((7000, 7500, 8000), 8, False),
        ((7000, 10_000, 13_000), 40, False),
    ],
)
def test_speech_is_choppy_when_it_drops_out_again_and_again(starts, ms, choppy):
    assert heard((6800, 14_000), dropouts=[(start, ms) for start in starts]).reply_choppy is choppy


@pytest.mark.parametrize(
    ("agent", "cut", "cut_off"),
    [
        ((6800, 7500), (7500, 900), True),
        ((4000, 5300), (5300, 900), False),
        ((4000, 7500), (7500, 900), False),
        ((6800, 7500), (7500, 900, True), True),
        ((6800, 7500), (7500, 400, True), False),
    ],
    ids=["cleared in silence", "yielded", "yielded late", "hung up early", "hung up on the last syllable"],
)
def test_a_reply_is_cut_off_unless_it_gave_way_to_the_caller(agent, cut, cut_off):
    assert heard(agent, cuts=[cut]).reply_cut_off is cut_off


def recorded(caller, agent, length_ms=30_000):
    exchanges = recorded_exchanges([Span(*s) for s in caller], [Span(*s) for s in agent], length_ms)
    return [measure_recorded_turn(exchange)[0] for exchange in exchanges]


def test_a_recorded_caller_who_pauses_to_think_has_one_turn():
    assert recorded([(0, 1000), (2500, 4000)], [(4800, 6000)]) == [ANSWERED]


def test_a_recorded_caller_who_has_to_speak_again_got_no_response():
    assert recorded([(0, 1000), (5000, 5500)], [(6300, 7500)]) == [UNANSWERED, ANSWERED]


@pytest.mark.parametrize(
    ("agent_ends", "expected"),
    [(2900, (TurnTaking(barge_in_stop=400), ["false_stop"])), (6000, (TurnTaking(), ["did_not_yield"]))],
)
def test_a_recorded_word_over_the_agent_may_be_a_backchannel_or_a_curt_stop(agent_ends, expected):
    [exchange] = recorded_exchanges([Span(2500, 2800)], [Span(1800, agent_ends)], 30_000)
    assert measure_recorded_turn(replace(exchange, first=False)) == expected


def test_a_recorded_goodbye_is_owed_no_reply():
    assert recorded([(0, 1000)], [], length_ms=1500) == [TurnTaking(cut_in=False)]
