import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime

import pytest

from voice_eval_pipeline.budget import ledger as module
from voice_eval_pipeline.budget.ledger import Account, Balance, Change, Ledger, Reservation
from voice_eval_pipeline.errors import BudgetRefused, VoiceEvalError
from voice_eval_pipeline_tests.budget.money import reserve, settle, top_up


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger.sqlite")


def spend_until_refused(path, account, everyone):
    """Opens the ledger after the start, so that its creation is raced too."""
    everyone.wait()
    ledger, paid = Ledger(path), 0
    try:
        while True:
            settle(ledger, reserve(ledger, account, 0.1), 0.1)
            paid += 1
    except BudgetRefused:
        return paid


@pytest.mark.parametrize(
    "accounts",
    [[Account("shared", 6.05)] * 8, [Account(f"suite {n}", 100, daily_cap_inr=6.05) for n in range(8)]],
    ids=["one budget", "one daily cap"],
)
def test_eight_racing_processes_never_pass_a_limit(tmp_path, accounts):
    path, context = tmp_path / "ledger.sqlite", multiprocessing.get_context("fork")
    with context.Manager() as manager, ProcessPoolExecutor(8, context) as pool:
        paid = list(pool.map(spend_until_refused, [path] * 8, accounts, [manager.Barrier(8)] * 8))
    assert sum(paid) == 60
    assert sum(Ledger(path).balance(account.name).total_inr for account in set(accounts)) == pytest.approx(6)


def test_settling_frees_what_was_not_spent_and_a_budget_can_be_used_to_the_paisa(ledger):
    account = Account("run", 0.3)
    settle(ledger, reserve(ledger, account, 0.3), 0.1)
    reserve(ledger, account, 0.2)
    assert ledger.balance("run") == Balance(settled_inr=0.1, unsettled_inr=0.2)
    with pytest.raises(BudgetRefused, match=r"needs ₹0.01, and ₹0.30 of the ₹0.30 budget is taken"):
        reserve(ledger, account, 0.01)


def test_a_refusal_changes_nothing(ledger):
    account = Account("run", 10, daily_cap_inr=5)
    held = reserve(ledger, account, 2)
    with pytest.raises(BudgetRefused, match="daily cap"):
        top_up(ledger, held, 9)
    top_up(ledger, held, 5)
    assert ledger.balance("run") == Balance(0, 5)


def test_an_overspend_is_recorded_and_blocks_what_follows(ledger):
    account = Account("run", 1)
    settle(ledger, reserve(ledger, account, 1), 1.5)
    assert ledger.balance("run") == Balance(1.5, 0)
    with pytest.raises(BudgetRefused):
        reserve(ledger, account, 0.01)


def test_changes_in_one_transaction_are_judged_one_after_another(ledger):
    first, second, third = (Reservation(Account("run", 10)) for _ in range(3))
    changes = [Change(first, 8), Change(second, 3), Change(first, 2, settles=True), Change(third, 8)]
    assert [bool(refusal) for refusal in ledger.apply(changes)] == [False, True, False, False]
    assert (ledger.balance("run"), second.amount_inr) == (Balance(2, 8), 0)


def test_the_file_alone_holds_the_spend_and_an_emptied_one_is_refused(ledger, tmp_path):
    settle(ledger, reserve(ledger, Account("run", 10), 3), 2)
    ledger.close()
    copy = shutil.copyfile(tmp_path / "ledger.sqlite", tmp_path / "copy.sqlite")
    assert Ledger(copy).balance("run") == Balance(2, 0)
    (tmp_path / "ledger.sqlite").write_bytes(b"")
    with pytest.raises(VoiceEvalError, match="has been emptied"):
        Ledger(tmp_path / "ledger.sqlite")


def test_simulated_money_neither_meets_nor_fills_the_daily_cap(ledger):
    reserve(ledger, Account("rehearsal", 100, real_money=False, daily_cap_inr=1), 50)
    reserve(ledger, Account("uncapped", 100), 0.5)
    reserve(ledger, Account("live", 100, daily_cap_inr=1), 0.5)
    with pytest.raises(BudgetRefused, match="daily cap"):
        reserve(ledger, Account("another", 100, daily_cap_inr=1), 0.5)


def test_the_day_turns_at_midnight_in_india(ledger, monkeypatch):
    def reserve_at(utc):
        class Then(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.fromisoformat(f"2026-12-01T{utc}Z").astimezone(zone)

        monkeypatch.setattr(module, "datetime", Then)
        return reserve(ledger, Account("run", 100, daily_cap_inr=1), 1).day

    assert [reserve_at("18:29"), reserve_at("18:31")] == ["2026-12-01", "2026-12-02"]


def test_turn_slots_are_shared_by_vendor(ledger, tmp_path):
    other = Ledger(tmp_path / "ledger.sqlite")
    waits = [
        each.take_turn_slot(vendor, 3600) for each, vendor in [(ledger, "a"), (other, "a"), (other, "b")]
    ]
    assert [round(wait / 3600) for wait in waits] == [0, 1, 0]


def test_a_ledger_that_cannot_be_opened_says_so_without_its_password(tmp_path):
    (tmp_path / "broken").write_text("not a database, but long enough to be read as one")
    for database in (tmp_path / "broken", "postgresql://user:pass@word:hunter2@/db", "hunter2"):
        with pytest.raises(VoiceEvalError, match="the spend ledger") as raised:
            Ledger(database)
        assert "hunter2" not in str(raised.value)
