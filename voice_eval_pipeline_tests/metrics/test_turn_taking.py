from dataclasses import replace

import pytest

from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.metrics.turn_taking import Exchange, TurnTaking, measure_turn, recorded_exchanges

ANSWERED = TurnTaking(speech_end_to_audible=800, no_response=False, cut_in=False)
UNANSWERED = TurnTaking(no_response=True, cut_in=False)


def turn(*agent, caller=(5000, 6000), clears=(), **more):
    """Also checks that the stored events give the same."""
    spans = [Span(*span) for span in agent]
    exchange = Exchange(Span(*caller), spans, 3000, **{"until_ms": 20_000, "clears": clears} | more)
    stored = Exchange.from_events(sorted(exchange.events(), key=lambda event: event.at_ms))
    assert measure_turn(stored) == measure_turn(exchange)
    return measure_turn(exchange)


def test_the_wait_runs_from_the_last_word_to_the_first_sound():
    assert turn((6800, 7500), (7700, 9000)) == ANSWERED


@pytest.mark.parametrize("agent", [[], [(1000, 3000)], [(9001, 9900)]])
def test_a_reply_that_is_missing_or_too_late_is_no_response(agent):
    assert turn(*agent) == UNANSWERED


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
        barge_in_stop=3500, no_response=False, cut_in=False, did_not_yield=True
    )


def test_a_quick_reply_after_a_yield_is_not_the_old_one_going_on():
    taken = turn((4000, 5300), (5700, 9000), caller=(5000, 5400), clears=[5300])
    assert (taken.barge_in_stop, taken.speech_end_to_audible, taken.did_not_yield) == (300, 300, False)


def test_an_agent_that_cuts_in_has_a_wait_only_if_it_stops_and_answers_again():
    assert turn((5500, 8000)) == TurnTaking(no_response=False, cut_in=True)
    assert turn((5300, 5700), (6800, 8000)) == replace(ANSWERED, cut_in=True)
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


def recorded(caller, agent, length_ms=30_000):
    exchanges = recorded_exchanges([Span(*s) for s in caller], [Span(*s) for s in agent], length_ms)
    return [measure_turn(exchange) for exchange in exchanges]


def test_a_recorded_caller_who_pauses_to_think_has_one_turn():
    assert recorded([(0, 1000), (2500, 4000)], [(4800, 6000)]) == [ANSWERED]


def test_a_recorded_caller_who_has_to_speak_again_got_no_response():
    assert recorded([(0, 1000), (5000, 5500)], [(6300, 8000)]) == [UNANSWERED, ANSWERED]


def test_a_recorded_word_over_the_agent_is_a_backchannel():
    assert recorded([(0, 1000), (2500, 2800)], [(1800, 6000)]) == [ANSWERED, TurnTaking(false_stop=False)]


def test_a_recorded_goodbye_is_owed_no_reply():
    assert recorded([(0, 1000)], [], length_ms=1500) == [TurnTaking(cut_in=False)]
