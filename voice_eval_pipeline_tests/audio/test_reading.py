"""Stretches of long calls, joined files, and what only FFmpeg reads."""

import hashlib
import io
import sys

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from voice_eval_pipeline.audio import reading
from voice_eval_pipeline.audio.decoding import Stretch, UnreadableAudio, inspect_clip, read_clip
from voice_eval_pipeline.audio.reading import read_blocks

RATE = 8000


def call(seconds=12, rate=RATE):
    """A rising tone on the left and a falling one on the right, so that no two stretches are alike."""
    time = np.arange(seconds * rate) / rate
    return 0.3 * np.sin(2 * np.pi * time * [300 + 7 * time, 1500 - 7 * time]).T


def by_libsndfile(samples, container, subtype=None, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=container, subtype=subtype)
    return file.getvalue()


def by_ffmpeg(samples, container, codec, rate=RATE, bit_rate=None, **options):
    file = io.BytesIO()
    layout = "stereo" if samples.shape[1] == 2 else "mono"
    with av.open(file, "w", container, container_options=options) as out:
        track = out.add_stream(codec, rate, layout=layout, bit_rate=bit_rate or 32_000)
        frame = av.AudioFrame.from_ndarray(samples.astype("f4").reshape(1, -1), "flt", layout)
        frame.rate, frame.pts = rate, 0
        out.mux(track.encode(frame) + track.encode(None))
    return file.getvalue()


def bare_mp3(samples):
    return by_ffmpeg(samples, "mp3", "libmp3lame", write_xing="0")


PLAIN = {
    "mu-law": lambda samples: by_libsndfile(samples, "WAV", "ULAW"),
    "gsm": lambda samples: by_libsndfile(samples[:, 0], "WAV", "GSM610"),
    "g721": lambda samples: by_libsndfile(samples[:, 0], "WAV", "G721_32"),
    "flac": lambda samples: by_libsndfile(samples, "FLAC"),
    "mp3": lambda samples: by_libsndfile(samples, "MP3"),
    "mp3 without a length": bare_mp3,
    "vorbis": lambda samples: by_libsndfile(samples, "OGG"),
    "opus": lambda samples: by_libsndfile(samples, "OGG", "OPUS"),
}
WITH_FFMPEG = {
    "m4a": lambda samples: by_ffmpeg(samples, "ipod", "aac"),
    "aac": lambda samples: by_ffmpeg(samples, "adts", "aac"),
    "webm": lambda samples: by_ffmpeg(samples, "webm", "libopus"),
    "ogg-flac": lambda samples: by_ffmpeg(samples, "ogg", "flac"),
    "g722": lambda samples: by_ffmpeg(samples[:, :1].repeat(2, axis=0), "wav", "g722", 16_000),
    "g726": lambda samples: by_ffmpeg(samples[:, :1], "wav", "g726"),
}
FORMATS = PLAIN | WITH_FFMPEG
# Ten seconds of 12.2 kbit/s frames. PyAV can decode AMR, but not encode it.
AMR = b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 500


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "call").write_bytes(data)
        return tmp_path / "call"

    return save


@pytest.fixture
def decoded_frames(monkeypatch):
    counts, check = [], reading._checked
    monkeypatch.setattr(reading, "BLOCK_FRAMES", 1024)
    monkeypatch.setattr(
        reading, "_checked", lambda read: (counts.append(len(b.samples)) or b for b in check(read))
    )
    return counts


def pitch(sound):
    return np.abs(np.fft.rfft(sound.samples)).argmax() / sound.seconds


@pytest.mark.parametrize("name", FORMATS)
def test_a_stretch_is_that_piece_of_the_whole_and_little_else_is_decoded(saved, decoded_frames, name):
    path = saved(FORMATS[name](call()))
    whole = read_clip(path, Stretch(channel=0))
    assert whole.seconds == pytest.approx(12, abs=0.25)
    decoded_frames.clear()
    piece = read_clip(path, Stretch(0, 9000, 10_000))
    assert (piece.seconds, pitch(piece)) == (1, pytest.approx(433, abs=8))
    # WebM's timestamps are whole milliseconds.
    shifts = range(-48, 49) if name == "webm" else [0]
    errors = [(whole.samples[9 * whole.rate + n :][: whole.rate] - piece.samples).std() for n in shifts]
    assert min(errors) < 0.01
    # libsndfile cannot seek in G.721.
    assert sum(decoded_frames) < 6 * whole.rate or name == "g721"
    with pytest.raises(UnreadableAudio, match="ends before start_ms 90000"):
        read_clip(path, Stretch(0, 90_000, 91_000))


def test_each_stretch_has_its_own_digest_and_the_file_is_hashed_once(saved, monkeypatch):
    data, hashed, digest = PLAIN["mu-law"](call(3)), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(1) or digest(*given))
    path = saved(data)
    stretches = [
        None,
        Stretch(0),
        Stretch(1),
        Stretch(1, 1000),
        Stretch(1, 1000, 2000),
        Stretch(None, 0, 2000),
    ]
    digests = [inspect_clip(path, stretch).sha256 for stretch in stretches]
    assert (len(set(digests)), len(hashed)) == (6, 1)
    assert digests[0] == inspect_clip(path, Stretch(None, 0)).sha256 == hashlib.sha256(data).hexdigest()
    assert inspect_clip(path, Stretch(1, 1000.0, 2000.0)).sha256 == digests[4]
    assert inspect_clip(saved(PLAIN["mu-law"](call(4))), Stretch(1, 1000, 2000)).sha256 != digests[4]


@pytest.mark.parametrize(
    ("stretch", "problem"),
    [
        (Stretch(2), "has no channel 2, but channels 0 to 1"),
        (Stretch(0, 2000, 2000), "end_ms must be the later"),
        (Stretch(0, 2000, 4000), "ends at 3000 ms, before end_ms 4000"),
    ],
)
def test_a_stretch_that_is_not_there_says_why(saved, stretch, problem):
    with pytest.raises(UnreadableAudio, match=problem):
        inspect_clip(saved(PLAIN["flac"](call(3))), stretch)


def test_a_file_that_was_replaced_is_not_read_for_the_old_one(saved):
    path = saved(PLAIN["flac"](call(2)))
    digest = inspect_clip(path, Stretch(1)).sha256
    assert read_clip(path, Stretch(1), sha256=digest).seconds == 2
    with pytest.raises(UnreadableAudio, match="has changed"):
        read_clip(saved(PLAIN["flac"](call(1))), Stretch(1), sha256=digest)


def test_an_end_that_was_rounded_up_is_the_recordings_end(saved):
    assert inspect_clip(saved(PLAIN["flac"](call(3))), Stretch(0, 2000, 3100)).seconds == 1


def test_blocks_keep_the_channels_apart(saved):
    blocks = list(read_blocks(saved(PLAIN["flac"](call()))))
    assert [block.start for block in blocks] == [0, 65_536]
    assert np.abs(np.concatenate([block.samples for block in blocks]) - call()).max() < 1e-4


@pytest.mark.parametrize(
    ("first", "second"),
    [(name, name) for name in ("mp3", "mp3 without a length", "vorbis", "opus", "flac", "mu-law", "ogg-flac")]
    + [("mp3", "mp3 without a length"), ("mp3 without a length", "mp3")],
)
def test_files_that_were_joined_are_read_whole(saved, first, second):
    path = saved(FORMATS[first](call(4)) + FORMATS[second](call(4)[:, ::-1]))
    # The second time, the first part's length is known.
    for _ in range(2):
        assert pitch(read_clip(path, Stretch(0, 6000, 7000))) == pytest.approx(1465, abs=10)
        assert pitch(read_clip(path, Stretch(0, 2000, 3000))) == pytest.approx(335, abs=10)
    assert inspect_clip(path).seconds == pytest.approx(8, abs=0.4)


def test_joined_files_of_two_rates_are_refused(saved):
    path = saved(bare_mp3(call(1)) + by_libsndfile(call(1), "MP3", rate=16_000))
    with pytest.raises(UnreadableAudio, match="differ in rate or channels"):
        inspect_clip(path)


def test_channels_that_cancel_are_not_sent_as_silence(saved):
    path = saved(PLAIN["flac"](call(1)[:, :1] * [1, -1]))
    with pytest.raises(UnreadableAudio, match=r"cancel .* set channel"):
        inspect_clip(path)
    assert pitch(read_clip(path, Stretch(0))) == pytest.approx(307, abs=8)


def test_audio_in_a_parquet_file_is_read_in_place(tmp_path):
    (tmp_path / "beside.wav").write_bytes(PLAIN["mu-law"](call(3)))
    cells = [{"bytes": FORMATS[name](call(n)), "path": None} for n, name in ((1, "flac"), (2, "ogg-flac"))]
    arrays = [{"array": call(4)[:, 0], "sampling_rate": RATE}] * 3
    table = pa.table({"audio": [*cells, {"bytes": None, "path": "beside.wav"}], "decoded": arrays})
    pq.write_table(table, tmp_path / "set.parquet", row_group_size=2)
    places = ["audio=1", "audio=2", "audio=3", "decoded=1"]
    assert [inspect_clip(tmp_path / f"set.parquet#{place}").seconds for place in places] == [1, 2, 3, 4]
    for place in ("audio=0", "audio=4", "other=1"):
        with pytest.raises(UnreadableAudio, match="not a cell of audio"):
            inspect_clip(tmp_path / f"set.parquet#{place}")


def test_amr(saved):
    assert [inspect_clip(saved(AMR), stretch).seconds for stretch in (None, Stretch(0, 7000))] == [10, 3]


@pytest.mark.parametrize("name", [*WITH_FFMPEG, "amr"])
def test_without_ffmpeg_the_message_names_the_extra(saved, monkeypatch, name):
    path = saved(AMR if name == "amr" else FORMATS[name](call(1)))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UnreadableAudio, match=r"needs FFmpeg; .* pip install 'PATH\[ffmpeg\]'"):
        inspect_clip(path)


def test_a_playlist_is_not_followed(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(PLAIN["mu-law"](call(1)))
    with pytest.raises(UnreadableAudio, match="is not readable audio"):
        inspect_clip(saved(b"ffconcat version 1.0\nfile other.wav\n"))


def test_a_tag_that_is_not_utf8_does_not_keep_ffmpeg_from_the_audio(saved):
    data = WITH_FFMPEG["webm"](call(2))
    assert b"Lavf" in data
    assert read_clip(saved(data.replace(b"Lavf", b"L\xe9\xfff"))).seconds == pytest.approx(2, abs=0.05)
