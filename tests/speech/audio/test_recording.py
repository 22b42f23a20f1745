import io
import select
import socket
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.errors import CallerLeft, InvalidRequest, TooLarge
from ct2serve.speech.audio.recording import Recording
from ct2serve.speech.model.options import SpeechOptions
from tests.speech.recordings import decode, encode, hiss, join, seconds, silence, speech, tone

CONTAINERS = [
    ("wav", "pcm_s16le", 16_000),
    ("wav", "pcm_s24le", 96_000),
    ("wav", "pcm_f32le", 44_100),
    ("wav", "pcm_mulaw", 8_000),
    ("aiff", "pcm_s16be", 22_050),
    ("flac", "flac", 48_000),
    ("mp3", "libmp3lame", 44_100),
    ("ogg", "libopus", 48_000),
    ("webm", "libopus", 48_000),
    ("mp4", "aac", 44_100),
    ("adts", "aac", 44_100),
    ("mpegts", "mp2", 48_000),
]


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() / seconds(samples)


def loudness(samples):
    return np.sqrt(np.square(samples).mean())


@pytest.mark.parametrize(("format", "codec", "rate"), CONTAINERS)
def test_a_format_is_known_by_its_content_whatever_its_name(tmp_path, format, codec, rate):
    path = tmp_path / "wrong.ul"
    path.write_bytes(encode(tone(2), format, codec, rate))
    samples, recording = decode(path)
    assert recording.duration == seconds(samples) == pytest.approx(2, abs=0.1)
    assert pitch(samples) == pytest.approx(440, abs=2)
    assert recording.warnings == []


def test_a_browser_recording_needs_no_duration_but_needs_its_header():
    webm = encode(speech("train"), "webm", "libopus", 48_000, live="1")
    assert decode(webm)[1].duration == pytest.approx(seconds(speech("train")), abs=0.1)
    with pytest.raises(InvalidRequest, match="header is missing"):
        decode(webm[1024:])


@pytest.mark.parametrize(
    ("encoding", "format", "codec"),
    [
        ("mulaw", "mulaw", "pcm_mulaw"),
        ("alaw", "alaw", "pcm_alaw"),
        ("pcm_s16le", "s16le", "pcm_s16le"),
        ("pcm_f32le", "f32le", "pcm_f32le"),
    ],
)
def test_headerless_samples_must_be_declared(encoding, format, codec):
    spoken = join(0.5, "train", 0.5)
    raw = encode(spoken, format, codec, 8_000)
    samples, _ = decode(raw, encoding=encoding, sample_rate=8_000)
    assert np.corrcoef(samples[:50_000], spoken[:50_000])[0, 1] > 0.9
    with pytest.raises(InvalidRequest, match="need an encoding and a sample_rate"):
        decode(raw)
    with pytest.raises(InvalidRequest, match="give their sample_rate"):
        decode(raw, encoding=encoding)


def test_tags_need_not_be_utf8():
    wav = encode(tone(1))
    assert b"Lavf" in wav
    assert decode(wav.replace(b"Lavf", b"Caf\xe9"))[1].duration == 1


def test_arrays_are_taken_at_their_rate():
    assert np.array_equal(decode(tone(1).astype(np.float64))[0], tone(1))
    assert decode(np.stack([tone(1), tone(1)], 1), sample_rate=8_000)[1].duration == 2
    for wrong in (np.zeros(100, np.int16), np.zeros((2, 16_000), np.float32)):
        with pytest.raises(InvalidRequest, match="shaped"):
            decode(wrong)


@pytest.mark.parametrize("scale", [32768, np.nan])
def test_floats_out_of_range_are_refused(scale):
    with pytest.raises(InvalidRequest, match="between -1 and 1"):
        decode(tone(1) * scale)


def test_channels_in_opposite_phase_do_not_cancel():
    samples, _ = decode(encode(np.stack([tone(1), -tone(1)], 1)))
    assert loudness(samples) == pytest.approx(loudness(tone(1)), rel=0.01)


@pytest.mark.parametrize("channels", [2, 6, 8])
def test_sound_on_one_channel_of_many_is_heard(channels):
    sound = np.zeros((16_000, channels))
    sound[:, -1] = tone(1)
    assert pitch(decode(encode(sound, "mp4", "aac"))[0]) == pytest.approx(440, abs=2)


def test_damage_is_skipped_and_reported():
    mp3 = bytearray(encode(join(tone(5), tone(5, 880)), "mp3", "libmp3lame", 44_100))
    middle = len(mp3) // 2
    mp3[middle : middle + 300] = np.random.default_rng(0).bytes(300)
    samples, recording = decode(bytes(mp3))
    assert recording.duration == pytest.approx(10, abs=0.4)
    assert pitch(samples[-64_000:]) == pytest.approx(880, abs=2)
    [warning] = recording.warnings
    assert "damaged" in warning


def test_a_file_that_was_cut_short_says_so():
    flac = encode(hiss(10, 0.1), "flac", "flac")
    assert any("cut short" in warning for warning in decode(flac[: len(flac) // 2])[1].warnings)


@pytest.mark.parametrize("order", [1, -1])
def test_rate_and_layout_may_change_midway(order):
    stereo = encode(np.stack([tone(4), tone(4)], 1), "mp3", "libmp3lame", 44_100)
    mono = encode(tone(4, 880), "mp3", "libmp3lame", 22_050)
    samples, recording = decode(b"".join([stereo, mono][::order]))
    assert recording.duration == pytest.approx(8, abs=0.2)
    pitches = [pitch(samples[:48_000]), pitch(samples[-48_000:])]
    assert pitches == pytest.approx([440, 880][::order], abs=2)


def with_length(wav, length):
    at = wav.index(b"data") + 4
    return wav[:at] + struct.pack("<I", length) + wav[at + 4 :]


TAGS = b"LIST" + struct.pack("<I", 2000) + bytes(2000)


@pytest.mark.parametrize("between", [b"", TAGS], ids=["bare", "tagged"])
def test_wav_files_joined_end_to_end_are_all_read(between):
    files = [encode(tone(1)), encode(tone(2, 880), "wav", "pcm_mulaw", 8000), encode(tone(1, 660))]
    samples, recording = decode(between.join(files))
    assert (recording.duration, recording.warnings) == (pytest.approx(4, abs=0.01), [])
    pitches = [pitch(part) for part in np.split(samples, [16_000, 48_000])]
    assert pitches == pytest.approx([440, 880, 660], abs=2)


@pytest.mark.parametrize("length", [0, 2, 32_000, 0xFFFFFFFF])
def test_samples_beyond_a_wav_headers_length_are_read(length):
    samples, recording = decode(with_length(encode(tone(3)), length))
    assert samples == pytest.approx(tone(3), abs=1e-4)
    assert ("past its header" in str(recording.warnings)) == (length < 96_000)


@pytest.mark.parametrize("tags", [TAGS, b"ID3\3" + bytes(3000), b"TAG" + bytes(125), b"\0"])
@pytest.mark.parametrize("rf64", ["never", "always"])
def test_tags_after_the_samples_are_neither_audio_nor_a_loss(tags, rf64):
    _, recording = decode(encode(tone(1), rf64=rf64) + tags)
    assert (recording.duration, recording.warnings) == (1, [])


@pytest.mark.parametrize(
    "first", [encode(tone(1)) + TAGS, encode(tone(1), "aiff", "pcm_s16be")], ids=["wav", "aiff"]
)
def test_bytes_beyond_the_header_that_cannot_be_read_are_reported(first):
    _, recording = decode(first + b"\x01\xfe" * 5000)
    assert recording.duration == 1
    assert recording.warnings == ["10000 bytes beyond the length in the header could not be read."]


def test_decoding_can_be_stopped_while_no_packet_gives_samples():
    def check():
        calls.append(1)
        if len(calls) > 5:
            raise CallerLeft("Gone.")

    calls, empty = [], encode(tone(1))[: encode(tone(1)).index(b"data") + 4] + bytes(4)
    with pytest.raises(CallerLeft):
        next(Recording(empty * 100, SpeechOptions(), check=check).blocks())


def test_an_index_at_the_end_is_found():
    m4a = encode(hiss(60, 0.1), "ipod", "aac")
    assert m4a.rindex(b"moov") > m4a.index(b"mdat")
    assert decode(io.BytesIO(m4a))[1].duration == pytest.approx(60, abs=0.1)


def test_a_hole_in_the_recording_keeps_later_times_true():
    samples, recording = decode(encode(tone(2), "webm", "libopus", 48_000, hole=(1, 20)))
    assert recording.duration == pytest.approx(22, abs=0.1)
    assert recording.warnings == ["The audio has gaps of 20.0 s in all, taken as silence."]
    assert loudness(samples[32_000:320_000]) == 0 < loudness(samples[-8_000:])


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (b"", "empty"),
        (encode(tone(1))[: encode(tone(1)).index(b"data") + 8], "no samples"),
        (b"Dear reader,\nthis is no audio.\n" * 50, "cannot be decoded"),
        (b"1\n00:00:01,000 --> 00:00:02,000\nHello\n\n", "no audio track"),
        (encode(tone(1)).replace(struct.pack("<I", 16_000), struct.pack("<I", 1), 1), "is 1 Hz"),
        ("no/such/file.wav", "No such file"),
    ],
    ids=["empty", "header only", "text", "subtitles", "1 Hz", "missing"],
)
def test_what_is_not_audio_is_refused_with_the_cause(audio, message):
    with pytest.raises(InvalidRequest, match=message):
        decode(audio)


@pytest.mark.parametrize(
    "audio",
    [
        encode(silence(20), "flac", "flac"),
        encode(silence(20), "mp3", "libmp3lame"),
        encode(tone(2), "webm", "libopus", 48_000, hole=(1, 10**6)),
    ],
    ids=["stated", "found by decoding", "hole"],
)
def test_the_decoded_duration_is_limited(audio):
    with pytest.raises(TooLarge, match="limit of 10 s"):
        decode(audio, max_seconds=10)


def test_memory_does_not_grow_with_the_duration():
    webm = encode(silence(120), "webm", "libopus", 8_000, hole=(60, 4 * 3600))
    recording = Recording(webm, SpeechOptions(), 10**6)
    tracemalloc.start()
    try:
        assert sum(map(len, recording.blocks())) > 4 * 3600 * 16_000
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile private.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{path}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nhttp://{address}/a.mp3\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls to a file", "hls to a url"],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    private = tmp_path / "private.mp3"
    private.write_bytes(encode(tone(2), "mp3", "libmp3lame"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        upload = tmp_path / "list.m3u8"
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        upload.write_text(playlist.format(path=private, address=address))
        with pytest.raises(InvalidRequest, match="playlists are not followed"):
            decode(upload)
        assert not select.select([listener], [], [], 0)[0]


FILES = [encode(tone(0.5), *container) for container in CONTAINERS]


@given(st.sampled_from(range(len(FILES))), st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_a_damaged_header_gives_sane_samples_or_a_clear_error(file, at, noise):
    damaged = FILES[file][:at] + noise + FILES[file][at + len(noise) :]
    try:
        samples, _ = decode(damaged, max_seconds=60)
    except InvalidRequest:
        return
    assert 0 < seconds(samples) <= 60.1
    assert np.abs(samples).max() <= 8
