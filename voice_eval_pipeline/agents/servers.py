"""Where each stage's requests go: to a vendor, the simulator, or models on this machine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from voice_eval_pipeline.providers.settings import StageSettings, Tts
from voice_eval_pipeline.suite.file import SuiteFile

if TYPE_CHECKING:
    from voice_eval_pipeline.providers.clients import Address

SIMULATED_KEY = "simulated"


@contextmanager
def stage_servers(file: SuiteFile) -> Iterator[tuple[dict[StageSettings, "Address"], str | None]]:
    """Starts what must run on this machine. Yields each stage's address, and the simulator's if it runs."""
    # Imported only once the projection has passed.
    from voice_eval_pipeline.providers.clients import Address, live_addresses
    from voice_eval_pipeline.providers.loopback import child_server

    with ExitStack() as servers:
        simulator = None
        if file.suite.mode == "simulated":
            simulator = servers.enter_context(child_server("voice_eval_pipeline.simulator", file.simulation))
            addresses = dict.fromkeys(file.stages, Address(simulator, SIMULATED_KEY))
        else:
            addresses = live_addresses(file.stages)
        if local := [stage for stage in file.stages if stage not in addresses]:
            models = sorted({_local_model(stage) for stage in local})
            url = servers.enter_context(child_server("voice_eval_pipeline.providers.local", models))
            addresses |= dict.fromkeys(local, Address(url))
        yield addresses, simulator


def _local_model(stage: StageSettings) -> tuple[str, ...]:
    return stage.stage, stage.model, *([stage.speaker] if isinstance(stage, Tts) else [])
