from voice_eval_pipeline.scoring.transcripts import (
    MIN_FOR_WORKERS,
    TranscriptPair,
    score_transcript,
    score_transcripts,
)


def test_workers_give_the_same_scores_in_the_same_order():
    texts = [
        TranscriptPair(
            f"पाँच सौ भेजो {n}", f"500 {'भेजो ' * (n % 4)}{n - n % 3}", "hi-IN", ["500 send"], [(str(n), "सौ")]
        )
        for n in range(MIN_FOR_WORKERS + 50)
    ]
    assert list(score_transcripts(texts)) == list(map(score_transcript, texts))
