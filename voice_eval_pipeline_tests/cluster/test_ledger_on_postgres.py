import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import pytest

from voice_eval_pipeline.budget.ledger import Account, Ledger
from voice_eval_pipeline.errors import BudgetRefused
from voice_eval_pipeline_tests.budget.money import reserve, settle, top_up

pytestmark = pytest.mark.cluster

RACERS = 4


def spend_all(url, account, start):
    """The rupees granted, in 40 attempts to reserve one and raise it to two."""
    start.wait()
    ledger, granted = Ledger(url), 0
    for _ in range(40):
        with suppress(BudgetRefused):
            reservation = reserve(ledger, account, 1)
            with suppress(BudgetRefused):
                reservation = top_up(ledger, reservation, 2)
            settle(ledger, reservation, reservation.amount_inr)
            granted += reservation.amount_inr
    return granted


def race(url, accounts):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(RACERS, context) as pool:
        return sum(pool.map(spend_all, [url] * RACERS, accounts, [manager.Barrier(RACERS)] * RACERS))


def test_racing_processes_spend_the_budget_and_no_more(remote):
    assert race(remote.ledger_url, [Account("shared", 101, real_money=False)] * RACERS) == 101
    assert remote.ledger.balance("shared").settled_inr == 101


def test_racing_suites_spend_the_daily_cap_and_no_more(remote):
    accounts = [Account(f"suite{n}", 1000, daily_cap_inr=75) for n in range(RACERS)]
    assert race(remote.ledger_url, accounts) == 75


def test_a_machine_whose_clock_is_ahead_does_not_hold_up_the_others(remote, monkeypatch):
    with monkeypatch.context() as ahead:
        ahead.setattr(time, "time", lambda real=time.time: real() + 86_400)
        assert remote.ledger.take_turn_slot("vendor", 3600) == 0
    assert 0 < Ledger(remote.ledger_url).take_turn_slot("vendor", 3600) <= 3600
