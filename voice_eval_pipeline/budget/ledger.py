"""The spend ledger: money is reserved before a request is sent and settled after it.

A cap is checked on a running total inside the transaction that raises it, so racing workers cannot pass it.
A reservation that a killed process left behind stays counted, since its requests may have been billed.
"""

import asyncio
import os
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sql
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Fault, Kind

FORMAT_VERSION = 1
BILLING_DAY_ZONE = ZoneInfo("Asia/Kolkata")
# Amounts are whole nano-rupees, so that sums are exact.
UNITS_PER_INR = 10**9
# Projections are stated to a millionth of a rupee; a budget equal to one must be enough.
ROUNDING_ALLOWANCE = 1000
NO_CAP = 2**62
SETUP_LOCK_ID = 0x766F696365

_schema = sql.MetaData()
_format = sql.Table("ledger_format", _schema, sql.Column("version", sql.Integer, primary_key=True))
sql.Table(
    "ledger_totals",
    _schema,
    sql.Column("scope", sql.Text, primary_key=True),
    sql.Column("amount", sql.BigInteger, nullable=False),
)
_entries = sql.Table(
    "ledger_entries",
    _schema,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("account", sql.Text, nullable=False, index=True),
    sql.Column("day", sql.Text),
    sql.Column("created_at", sql.Text, nullable=False),
    sql.Column("amount", sql.BigInteger, nullable=False),
    sql.Column("settled", sql.Boolean, nullable=False),
)
sql.Table(
    "ledger_turn_slots",
    _schema,
    sql.Column("vendor", sql.Text, primary_key=True),
    sql.Column("taken_at", sql.Double, nullable=False),
)

_ADD_ALL = sql.text(
    "INSERT INTO ledger_totals (scope, amount) VALUES (:scope, :amount) ON CONFLICT (scope) "
    "DO UPDATE SET amount = ledger_totals.amount + :amount"
)
_ADD = sql.text(f"{_ADD_ALL} RETURNING amount")
_RECORD = sql.text(
    "INSERT INTO ledger_entries (id, account, day, created_at, amount, settled) "
    "VALUES (:id, :account, :day, :created_at, :amount, :settled) "
    "ON CONFLICT (id) DO UPDATE SET amount = :amount, settled = :settled"
)
_TAKE_SLOT = sql.text(
    "INSERT INTO ledger_turn_slots (vendor, taken_at) VALUES (:vendor, :now) ON CONFLICT (vendor) "
    "DO UPDATE SET taken_at = CASE WHEN ledger_turn_slots.taken_at + :gap > :now "
    "THEN ledger_turn_slots.taken_at + :gap ELSE :now END RETURNING taken_at"
)


@dataclass(frozen=True, slots=True)
class Account:
    """One budget, such as a suite's for one batch. Only real money counts toward the daily cap."""

    name: str
    budget_inr: float
    real_money: bool = True
    daily_cap_inr: float | None = None


@dataclass(slots=True, eq=False)
class Reservation:
    account: Account
    # What the ledger holds for it.
    amount_inr: float = 0.0
    # Set by whoever makes the requests, once their cost is known.
    spent_inr: float | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    day: str = field(default_factory=lambda: datetime.now(BILLING_DAY_ZONE).date().isoformat())

    @property
    def caps(self) -> list[tuple[str, float | None, str]]:
        """Each running total that it counts toward: its scope, its cap, and its name in a refusal."""
        account = self.account
        daily = [(f"day:{self.day}", account.daily_cap_inr, "daily cap")] if account.real_money else []
        return [(f"account:{account.name}", account.budget_inr, "budget"), *daily]


class Change(NamedTuple):
    reservation: Reservation
    total_inr: float
    # Money that was spent is gone, so no cap can refuse it.
    settles: bool = False


@dataclass(frozen=True, slots=True)
class Balance:
    settled_inr: float
    unsettled_inr: float

    @property
    def total_inr(self) -> float:
        return self.settled_inr + self.unsettled_inr


class Ledger:
    """What has been spent, shared by threads, processes and, on Postgres, machines. Its methods block."""

    def __init__(self, database: str | Path) -> None:
        self._database = database
        if isinstance(database, Path) and not database.exists():
            _create(database)
        with _explained():
            self._engine = _engine(database)
        with self._transaction() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(SETUP_LOCK_ID)))
            if isinstance(database, Path) and not sql.inspect(connection).has_table(_format.name):
                raise InvalidInput(
                    database,
                    "has been emptied, so today's spend is unknown; restore it, or remove it to start anew",
                )
            _schema.create_all(connection)
            version = connection.scalar(sql.select(_format.c.version))
            if version is None:
                connection.execute(_format.insert().values(version=FORMAT_VERSION))
            elif version > FORMAT_VERSION:
                raise VoiceEvalError(f"the ledger has format {version}; upgrade voice-eval to use it")

    def __reduce__(self) -> tuple[object, ...]:
        return Ledger, (self._database,)

    def apply(self, changes: Sequence[Change]) -> list[str | None]:
        """Makes the changes in order, in one transaction. Returns why each was refused, if it was."""
        scopes = sorted({scope for change in changes for scope, _, _ in change.reservation.caps})
        refusals: list[str | None] = []
        made: dict[Reservation, Change] = {}
        with self._transaction() as connection:
            # Adding nothing locks each total until the transaction ends.
            before = {scope: connection.scalar(_ADD, {"scope": scope, "amount": 0}) for scope in scopes}
            totals = dict(before)
            for change in changes:
                reservation = change.reservation
                held_inr = made[reservation].total_inr if reservation in made else reservation.amount_inr
                more = _units(change.total_inr) - _units(held_inr)
                refusals.append(None if change.settles else _refusal(reservation, more, totals))
                if not refusals[-1]:
                    made[reservation] = change
                    totals |= {scope: totals[scope] + more for scope, _, _ in reservation.caps}
            if made:
                connection.execute(_ADD_ALL, [{"scope": s, "amount": totals[s] - before[s]} for s in scopes])
                connection.execute(_RECORD, list(map(_entry, made.values())))
        for reservation, change in made.items():
            reservation.amount_inr = change.total_inr
        return refusals

    def close(self) -> None:
        """Leaves a SQLite ledger whole in its one file, which is what people copy. It opens again on use."""
        if self._engine.dialect.name == "sqlite":
            with _explained(), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
        self._engine.dispose()

    def balance(self, account_name: str) -> Balance:
        query = sql.select(_entries.c.settled, sql.func.sum(_entries.c.amount))
        query = query.where(_entries.c.account == account_name).group_by(_entries.c.settled)
        with self._transaction() as connection:
            sums = {settled: int(amount) / UNITS_PER_INR for settled, amount in connection.execute(query)}
        return Balance(sums.get(True, 0.0), sums.get(False, 0.0))

    def take_turn_slot(self, vendor: str, gap_seconds: float) -> float:
        """Seconds to wait so that turns against `vendor`, from any worker, start `gap_seconds` apart."""
        with self._transaction() as connection:
            slot = connection.scalar(
                _TAKE_SLOT, {"vendor": vendor, "gap": gap_seconds, "now": _now(connection)}
            )
            return max(0.0, float(slot) - _now(connection))

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        with _explained(), self._engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                # Waits for the write lock now; a deferred transaction would fail instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection


def _refusal(reservation: Reservation, more: int, totals: dict[str, int]) -> str | None:
    for scope, cap_inr, name in reservation.caps:
        if more > 0 and cap_inr is not None and totals[scope] + more > _units(cap_inr) + ROUNDING_ALLOWANCE:
            return (
                f"the next request needs ₹{more / UNITS_PER_INR:.2f}, and "
                f"₹{totals[scope] / UNITS_PER_INR:.2f} of the ₹{cap_inr:.2f} {name} is taken"
            )
    return None


def _entry(change: Change) -> dict[str, object]:
    reservation = change.reservation
    return {
        "id": reservation.id,
        "account": reservation.account.name,
        "day": reservation.day if reservation.account.real_money else None,
        "created_at": datetime.now(UTC).isoformat(),
        "amount": _units(change.total_inr),
        "settled": change.settles,
    }


def _create(path: Path) -> None:
    """Creates the file and its tables at once, so that a file without tables is known to have lost them."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        Ledger(sql.URL.create("sqlite", database=str(draft)).render_as_string()).close()
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _now(connection: sql.Connection) -> float:
    """On Postgres, the server's time, since the clocks of its machines may differ."""
    if connection.dialect.name == "postgresql":
        return float(connection.scalar(sql.text("SELECT extract(epoch FROM clock_timestamp())")))
    return time.time()


def _units(amount_inr: float) -> int:
    return round(min(amount_inr * UNITS_PER_INR, NO_CAP))


def _engine(database: str | Path) -> sql.Engine:
    url = sql.URL.create("sqlite", database=str(database)) if isinstance(database, Path) else database
    try:
        url = sql.make_url(url)
    except ValueError:
        # Its text quotes a part of the URL, which may be the password.
        raise VoiceEvalError("the spend ledger's URL cannot be read; percent-encode its password") from None
    if url.get_backend_name() == "sqlite":
        engine = sql.create_engine(url, connect_args={"timeout": 60, "isolation_level": None})
        # One flush to disk for each commit, not three. Of processes that race to switch, one is enough.
        with suppress(OperationalError), engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        return engine
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg2")
    return sql.create_engine(url, pool_pre_ping=True)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, ImportError) as error:
        cause = getattr(error, "orig", None) or type(error).__name__
        raise VoiceEvalError(f"the spend ledger cannot be used, so no request is sent: {cause}") from error


class Budget:
    """One account's money as concurrent requests share it, with all database work kept off the event loop.

    Raises a Fault of the kind BUDGET only once waiting for the other work in flight cannot help.
    """

    def __init__(self, ledger: Ledger, account: Account) -> None:
        self._ledger, self._account = ledger, account
        # One thread, so that changes reach the ledger in order. Those that queue up share a transaction.
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._pending: deque[tuple[Change, Future[str | None]]] = deque()
        self._next_in_line, self._next_slot = asyncio.Lock(), asyncio.Lock()
        self._settled = asyncio.Event()
        # Reservations that will give back what they do not use, and are not themselves waiting for more.
        self._in_flight = 0

    @asynccontextmanager
    async def reserved(
        self, ceiling_inr: float, least_inr: float | None = None
    ) -> AsyncIterator[Reservation]:
        """Settles however the work ends: at the reservation's `spent_inr`, or else at its whole amount.

        The last of a budget may be too little for the ceiling. The work then starts alone on `least_inr`.
        """
        reservation, admitted = Reservation(self._account), False
        try:
            if await self._change(reservation, ceiling_inr):
                await self._wait_in_line(reservation, ceiling_inr, least_inr)
            admitted = True
            self._in_flight += 1
            yield reservation
        finally:
            spent_inr = reservation.amount_inr if reservation.spent_inr is None else reservation.spent_inr
            try:
                await self._change(reservation, spent_inr if admitted else 0, settles=True)
            finally:
                self._in_flight -= admitted
                self._settled.set()
                self._settled = asyncio.Event()

    async def top_up(self, reservation: Reservation, total_inr: float) -> None:
        while True:
            settled = self._settled
            if not (refusal := await self._change(reservation, total_inr)):
                return
            if self._in_flight == 1 and not settled.is_set():
                raise Fault(Kind.BUDGET, refusal)
            self._in_flight -= 1
            try:
                await settled.wait()
            finally:
                self._in_flight += 1

    async def wait_for_slot(self, vendor: str, per_minute: float, turns: int) -> None:
        """Workers claim slots one at a time, so that a killed run leaves none booked ahead."""
        async with self._next_slot:
            claim = self._thread.submit(self._ledger.take_turn_slot, vendor, turns * 60 / per_minute)
            await asyncio.sleep(await asyncio.wrap_future(claim))

    def close(self) -> None:
        self._thread.shutdown()
        self._ledger.close()

    async def _wait_in_line(
        self, reservation: Reservation, ceiling_inr: float, least_inr: float | None
    ) -> None:
        async with self._next_in_line:
            while True:
                settled = self._settled
                if not (refusal := await self._change(reservation, ceiling_inr)):
                    return
                if not (self._in_flight or settled.is_set()):
                    break
                await settled.wait()
            if least_inr is None or (refusal := await self._change(reservation, least_inr)):
                raise Fault(Kind.BUDGET, refusal)

    async def _change(self, reservation: Reservation, total_inr: float, settles: bool = False) -> str | None:
        """Sets the reservation's amount. Returns why the ledger refused, if it did."""
        answer: Future[str | None] = Future()
        self._pending.append((Change(reservation, total_inr, settles), answer))
        self._thread.submit(self._write_pending)
        return await asyncio.shield(asyncio.wrap_future(answer))

    def _write_pending(self) -> None:
        waiting = [self._pending.popleft() for _ in range(len(self._pending))]
        try:
            refusals = self._ledger.apply([change for change, _ in waiting]) if waiting else []
        except Exception as error:
            for _, answer in waiting:
                answer.set_exception(error)
        else:
            for (_, answer), refusal in zip(waiting, refusals, strict=True):
                answer.set_result(refusal)
