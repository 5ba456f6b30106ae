"""Where each stage's calls go: a vendor, the simulator, or models on this machine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from voice_eval_pipeline.providers.clients import Address, read_key
from voice_eval_pipeline.providers.loopback import child_server
from voice_eval_pipeline.providers.settings import StageSettings, Tts
from voice_eval_pipeline.suite.file import SuiteFile

SIMULATED_KEY = "simulated"


@contextmanager
def serving(file: SuiteFile) -> Iterator[dict[StageSettings, Address]]:
    """Starts whatever must run on this machine, for as long as the context lasts."""
    with ExitStack() as servers:
        if file.suite.mode == "simulated":
            settings = {
                "fixture": str(file.resolve(file.suite.mock_events or "")),
                "references": {case.id: case.reference for case in file.suite.cases},
            }
            url = servers.enter_context(child_server("voice_eval_pipeline.simulator", settings))
            yield dict.fromkeys(file.stages, Address(url, SIMULATED_KEY))
            return
        addresses = {
            stage: Address(stage.endpoint, read_key(stage)) for stage in file.stages if stage.endpoint
        }
        if local := [stage for stage in file.stages if stage not in addresses]:
            models = sorted({_local_model(stage) for stage in local})
            url = servers.enter_context(child_server("voice_eval_pipeline.providers.local", models))
            addresses |= dict.fromkeys(local, Address(url))
        yield addresses


def _local_model(stage: StageSettings) -> tuple[str, ...]:
    return stage.stage, stage.model, *([stage.speaker] if isinstance(stage, Tts) else [])
