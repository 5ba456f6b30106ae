from textwrap import dedent

import pytest

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.suite.loading import load_suite

ONE_CASE = "\ncases: [{id: a, audio: a.wav, reference: hello}]\n"


@pytest.fixture
def load(tmp_path):
    """Loads YAML text as a suite, with one case unless it lists its own."""

    def load_text(text, *args, **options):
        path = tmp_path / "support.yaml"
        if isinstance(text, str):
            text = (dedent(text) + ("" if "cases:" in text else ONE_CASE)).encode()
        path.write_bytes(text)
        return load_suite(path, *args, **options, check_agent=lambda file: agent_of(file).problems())

    return load_text


@pytest.fixture
def problems(load):
    def refused(text, **options):
        with pytest.raises(InvalidInput) as refusal:
            load(text, **options)
        return refusal.value.problems

    return refused
