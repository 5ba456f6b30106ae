"""One change to a ledger at a time, with a refusal as an exception."""

from voice_eval_pipeline.budget.ledger import Change, Reservation
from voice_eval_pipeline.errors import BudgetRefused


def top_up(ledger, reservation, total_inr):
    (refusal,) = ledger.apply([Change(reservation, total_inr)])
    if refusal:
        raise BudgetRefused(refusal)
    return reservation


def reserve(ledger, account, amount_inr):
    return top_up(ledger, Reservation(account), amount_inr)


def settle(ledger, reservation, spent_inr):
    ledger.apply([Change(reservation, spent_inr, settles=True)])
