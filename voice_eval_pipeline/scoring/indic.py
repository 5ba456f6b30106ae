"""The normalisation behind `indic_wer` and `indic_cer`."""

from voice_eval_pipeline.scoring.normalize import normalize

NORMALIZER_VERSION = 1


def indic_normalize(text: str, language: str, *, keep_questions: bool = False) -> str:
    if keep_questions:
        return " ? ".join(map(normalize, text.split("?"))).strip()
    return normalize(text)
