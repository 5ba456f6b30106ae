"""The judge's settings from a command's options or a function's arguments."""

from collections.abc import Callable

from pydantic import ValidationError

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.suite.judge import JudgeSettings


def settings_from(spelled: Callable[[str], str] = str, /, **given: object) -> JudgeSettings:
    """None leaves a setting at its default. `spelled` rewrites the settings' names in a refusal."""
    try:
        return JudgeSettings.model_validate(
            {name: value for name, value in given.items() if value is not None}
        )
    except ValidationError as error:
        problems = [
            ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
            for problem in error.errors()
        ]
        raise InvalidInput("judge", list(map(spelled, problems))) from None
