"""Where each stage's requests go: to a vendor, the simulator, or models on this machine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from voice_eval_pipeline.providers.settings import StageSettings, Tts
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import SimulatedTurn

if TYPE_CHECKING:
    from voice_eval_pipeline.providers.clients import Address

SIMULATED_KEY = "simulated"


class Servers(NamedTuple):
    addresses: Mapping[StageSettings, "Address"]
    # The simulator's address, in a simulated run.
    simulator: str | None

    @property
    def keys(self) -> set[str]:
        """The stages' keys, and their addresses, since a gateway's address may hold a token."""
        return {each for address in self.addresses.values() for each in (address.key, address.url) if each}

    def headers(self, turn: SimulatedTurn) -> dict[str, str]:
        """What tells the simulator which entry to play. A vendor is sent none."""
        return turn.header() if self.simulator else {}


@contextmanager
def stage_servers(file: SuiteFile, stages: Sequence[StageSettings]) -> Iterator[Servers]:
    """Reads the stages' keys, and starts what must run on this machine."""
    # Imported only once the projection has passed.
    from voice_eval_pipeline.providers.clients import Address, live_addresses
    from voice_eval_pipeline.providers.loopback import child_server

    with ExitStack() as servers:
        simulator = None
        if file.suite.mode == "simulated":
            simulator = servers.enter_context(child_server("voice_eval_pipeline.simulator", file.simulation))
            addresses = dict.fromkeys(stages, Address(simulator, SIMULATED_KEY))
        else:
            addresses = live_addresses(stages)
        if local := [stage for stage in stages if stage not in addresses]:
            models = sorted({_local_model(stage) for stage in local})
            url = servers.enter_context(child_server("voice_eval_pipeline.providers.local", models))
            addresses |= dict.fromkeys(local, Address(url))
        yield Servers(addresses, simulator)


def _local_model(stage: StageSettings) -> tuple[str, ...]:
    return stage.stage, stage.model, *([stage.speaker] if isinstance(stage, Tts) else [])
