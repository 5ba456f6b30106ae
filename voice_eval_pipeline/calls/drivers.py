"""What makes time pass in a call: the clock and a real line, or a scripted agent and no waiting."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import lru_cache, partial
from math import ceil

from voice_eval_pipeline.calls.call import TICK_MS, Action, PhoneCall
from voice_eval_pipeline.calls.lines.line import Ending, Line, dropped
from voice_eval_pipeline.calls.lines.scripted import SERVER_ERROR, ScriptedAgent
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault, Kind

# A call whose agent has stopped reading is stuck in a send, and is ended this long after its deadline.
STUCK_SECONDS = 0.5
# The most of a process's time that its callers may spend on listening. The rest is for the calls' audio.
LISTENING_SHARE = 0.2
# Listening that takes less than this needs no rest after it.
BRIEF_MS = 1

# Carries out one of a call's actions to its end.
Act = Callable[[Action], Awaitable[None]]
# The caller's part in a call, from the greeting to the last reply.
CallerPart = Callable[[Act], Coroutine[None, None, None]]


class _HungUp(Exception):
    """Ends the caller's part in a replay."""


async def run_live(call: PhoneCall, line: Line, caller: CallerPart) -> Ending | None:
    """Holds the call in real time. Returns how the agent ended it, if it did; raises a Fault if it fails."""
    clock, due, done = Stopwatch(), asyncio.Event(), asyncio.Event()
    listening = _listening_queue(asyncio.get_running_loop())
    ending: Ending | None = None

    async def act(action: Action) -> None:
        await listening.run(partial(call.begin, action))
        done.clear()
        if call.is_busy:
            await done.wait()

    async def send() -> None:
        # Each tick counts from the call's start, so that lateness never adds up.
        while True:
            if (wait_ms := call.next_tick_ms - clock.now()) > 0:
                await asyncio.sleep(ceil(wait_ms) / 1000)
                continue
            try:
                await line.send(call.tick(clock.now(), line.frame_ms, line.lead_ms))
            except Fault:
                # Left to `listen`, which learns why the line closed.
                await asyncio.Event().wait()
            if call.has_to_think:
                due.set()

    async def think() -> None:
        while await due.wait():
            await listening.run(call.think)
            due.clear()
            if not call.is_busy:
                done.set()

    async def listen() -> None:
        nonlocal ending
        ending = await line.listen(call.playout, clock)
        for other in tasks[1:]:
            other.cancel()
        call.agent_hung_up(clock.now())

    tasks = [asyncio.create_task(part) for part in (listen(), caller(act), send(), think())]
    try:
        while not any(task.done() for task in tasks):
            if (left := (call.deadline_ms - clock.now()) / 1000 + STUCK_SECONDS) <= 0:
                call.now_ms = clock.now()
                raise Fault(Kind.TIMEOUT, "the agent stopped reading the caller's audio")
            await asyncio.wait(tasks, timeout=left, return_when=asyncio.FIRST_COMPLETED)
    finally:
        failures = [task.exception() for task in tasks if not task.cancel() and not task.cancelled()]
        await asyncio.wait(tasks)
        for turn in call.turns:
            turn.pacing_error_ms = max(turn.pacing_error_ms, line.timing_error_ms)
    if failure := next(filter(None, failures), None):
        raise failure
    with suppress(Fault, TimeoutError):
        async with asyncio.timeout(STUCK_SECONDS):
            await line.hang_up()
    return ending


class _ListeningQueue:
    """Runs the listening of one loop's callers in turn, and rests after any that took long.

    Listening blocks the loop for milliseconds. Without the rests, many calls would delay each other's audio,
    which would be timed as the agent's wait. With them, a busy process only makes its callers speak later.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._is_resting = loop, False
        self._waiting: deque[tuple[Callable[[], None], asyncio.Future[None]]] = deque()

    async def run(self, listen: Callable[[], None]) -> None:
        self._waiting.append((listen, done := self._loop.create_future()))
        if not self._is_resting:
            self._work()
        await done

    def _work(self) -> None:
        watch = Stopwatch()
        while self._waiting and watch.now() < BRIEF_MS:
            listen, done = self._waiting.popleft()
            try:
                if not done.cancelled():
                    listen()
                    done.set_result(None)
            except Exception as error:
                done.set_exception(error)
        self._is_resting = (took_ms := watch.now()) >= BRIEF_MS
        if self._is_resting:
            self._loop.call_later(took_ms / 1000 * (1 / LISTENING_SHARE - 1), self._work)


_listening_queue = lru_cache(_ListeningQueue)


async def run_scripted(call: PhoneCall, agent: ScriptedAgent, caller: CallerPart) -> None:
    """Holds the call without ever waiting. Raises a Fault if it fails."""

    async def act(action: Action) -> None:
        call.begin(action)
        while call.is_busy:
            if (due_ms := agent.next_ms) > call.next_tick_ms:
                for cue in call.tick(call.next_tick_ms, TICK_MS).cues:
                    agent.answer(cue)
                call.think()
            elif not isinstance(step := agent.take(), str):
                call.playout.play(step, max(due_ms, call.now_ms))
            elif step == "clear":
                call.playout.clear(max(due_ms, call.now_ms))
            elif step == "crash":
                raise dropped(SERVER_ERROR)
            else:
                call.agent_hung_up(due_ms)
                raise _HungUp

    with suppress(_HungUp):
        await caller(act)
