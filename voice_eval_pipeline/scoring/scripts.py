"""Whether a text is written in a script foreign to its language."""


def in_wrong_script(text: str, language: str) -> bool:
    return False
