"""Holding a run's conversations, in as many processes as its concurrency needs and its cores allow."""

import asyncio
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from multiprocessing.connection import Connection, wait
from typing import cast

from voice_eval_pipeline.agents.attempt import Attempt, Stops
from voice_eval_pipeline.agents.interface import Agent, Session
from voice_eval_pipeline.budget.ledger import Account, Budget
from voice_eval_pipeline.callers.caller import Job
from voice_eval_pipeline.callers.callers import Callers
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.measure.backend import ask_backend, backend_of
from voice_eval_pipeline.measure.loop import run_measuring
from voice_eval_pipeline.measure.runner import Runner, start_delays
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.records.turn import Conversation, TurnKey
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.workers import usable_cores

# Above this many workers in one process, waiting for the GIL distorts the timings.
WORKERS_IN_A_PROCESS = 64
INTERRUPT_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Work:
    """All that a process needs in order to hold conversations, pay for them and keep them."""

    agent: Agent
    new_session: Callable[[], Session]
    callers: Callers
    workspace: Workspace
    account: Account
    # By language.
    captures: Mapping[str, Capture]

    def runner(self, on_kept: Callable[[Job], None], *, alone: bool) -> Runner:
        def keep(job: Job, conversation: Conversation, attempt: Attempt | None) -> None:
            capture = self.captures[job.case.language]
            if attempt:
                keep_audio(capture, conversation, attempt)
            capture.keep(conversation)
            if conversation.is_finished:
                on_kept(job)
            # At once, since the next conversation may change what the backend holds.
            if self.agent.file.suite.mode == "live" and (backend := backend_of(job.case, conversation)):
                capture.keep_backend_answer(conversation, ask_backend(backend, conversation))

        budget = Budget(self.workspace.ledger, self.account)
        return Runner(self.agent, self.new_session, self.callers, budget, keep, alone=alone)


def keep_audio(capture: Capture, conversation: Conversation, attempt: Attempt) -> None:
    """Stores the attempt's recordings, and the speech that is to be transcribed.

    A failure is noted and not raised, since the conversation has been paid for and must still be kept.
    """
    try:
        for log in attempt.logs:
            capture.keep_audio(log.key, log.audio)
    except OSError as error:
        conversation.turns[0].turn.notes.append(f"a recording could not be written ({error.strerror})")
    for number, sound in attempt.speech.items():
        try:
            write_atomically(capture.speech_path(conversation.speech_keys[number]), sound.wav(), private=True)
        except OSError as error:
            measured = conversation.turns[max(0, number - 1)]
            measured.spoken.untranscribed = True
            measured.turn.notes.append(
                f"the agent's speech could not be kept to transcribe ({error.strerror})"
            )


def hold_conversations(work: Work, jobs: Sequence[Job], progress: Callable[[int], None]) -> Stops:
    """Returns what stopped any variant early. `progress` is told the turns kept so far."""
    kept: set[TurnKey] = set()
    turns = 0

    def on_kept(job: Job) -> None:
        nonlocal turns
        kept.add(job.key)
        progress(turns := turns + job.min_turns)

    delays, stops = start_delays(work.agent, jobs), Stops()
    if (count := min(usable_cores(), ceil(len(delays) / WORKERS_IN_A_PROCESS))) > 1:
        stops = _in_processes(work, jobs, delays, count, on_kept)
        # A process cannot wait for another's reservations, so the last of a budget is spent in one.
        stops.pop(None, None)
    runner = work.runner(on_kept, alone=True)
    runner.stops |= stops
    if jobs := [job for job in jobs if job.key not in kept and not stops.of(job)]:
        run_measuring(runner.run(jobs, delays[: len(jobs)]))
    return runner.stops


def _in_processes(
    work: Work, jobs: Sequence[Job], delays: Sequence[float], count: int, on_kept: Callable[[Job], None]
) -> Stops:
    context, by_key = multiprocessing.get_context("spawn"), {job.key: job for job in jobs}
    children: dict[Connection, multiprocessing.process.BaseProcess] = {}
    stops = Stops()
    try:
        for _ in range(count):
            ours, theirs = context.Pipe()
            children[ours] = context.Process(target=_child, args=(theirs,))
            children[ours].start()
            theirs.close()
        # The order of dealing shifts each round, since every nth job could be all of one variant.
        for place, pipe in enumerate(children):
            share = [job for n, job in enumerate(jobs) if (n + n // count) % count == place]
            pipe.send((work, share, delays[place::count]))
        # They start together, so that none is timed while another is still importing.
        for pipe in children:
            pipe.recv()
        _tell(list(children), None)
        running = list(children)
        while running:
            for pipe in cast(list[Connection], wait(running)):
                match pipe.recv():
                    case TurnKey() as key:
                        on_kept(by_key[key])
                    case (variant, TurnError() as cause):
                        stops.setdefault(variant, cause)
                        _tell(running, (variant, cause))
                    case Exception() as error:
                        raise error
                    case None:
                        running.remove(pipe)
    except EOFError:
        raise VoiceEvalError("a measuring process died") from None
    finally:
        deadline = time.monotonic() + INTERRUPT_GRACE_SECONDS
        for pipe in children:
            pipe.close()
        for child in children.values():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()
    return stops


def _tell(pipes: Sequence[Connection], message: object) -> None:
    for pipe in pipes:
        with suppress(OSError):
            pipe.send(message)


def _child(parent: Connection) -> None:
    """Holds a share of the jobs. It sends the key of each that it keeps, each stop, and None at its end."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sending = threading.Lock()

    def say(message: object) -> None:
        with sending, suppress(OSError):
            parent.send(message)

    async def run(runner: Runner, jobs: Sequence[Job], delays: Sequence[float]) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def listen() -> None:
            # The loop may have ended.
            with suppress(RuntimeError):
                try:
                    while True:
                        loop.call_soon_threadsafe(runner.stop, *parent.recv())
                except (EOFError, OSError):
                    loop.call_soon_threadsafe(task.cancel if task else loop.stop)

        threading.Thread(target=listen, daemon=True).start()
        await runner.run(jobs, delays)

    try:
        work, jobs, delays = parent.recv()
        runner = work.runner(lambda job: say(job.key), alone=False)
        runner.on_stop = say
        say(None)
        parent.recv()
        run_measuring(run(runner, jobs, delays))
        say(None)
    except (EOFError, asyncio.CancelledError):
        pass
    except (VoiceEvalError, OSError) as error:
        say(VoiceEvalError(str(error)))
