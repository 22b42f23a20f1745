"""Checks on a decoded window: loops, low confidence, and sound that is no speech."""

import zlib
from itertools import pairwise

import regex

from ct2serve.speech.model.engine import Decoded

# These three are the limits that Whisper's authors use.
_MAX_COMPRESSION = 2.4
_MIN_LOGPROB = -1.0
_MAX_NO_SPEECH = 0.6

# People say about 15 bytes of UTF-8 a second, and more in most scripts other than Latin.
_MIN_BYTES_PER_SECOND = 6
_ECHO_CHARACTERS = 20
_INSTANT_SECONDS = 0.03
# A share of the tokens: punctuation may take no time.
_USUAL_INSTANTS = 0.08
_BETWEEN_WORDS = regex.compile(r"\W+")


def compression_ratio(data: bytes) -> float:
    return len(data) / len(zlib.compress(data))


def loops(decoded: Decoded) -> bool:
    # One byte a character, since UTF-8 makes any text in Hindi or Thai look repetitive.
    narrow = bytes(ord(character) % 256 for character in decoded.text)
    return compression_ratio(narrow) > _MAX_COMPRESSION


def is_not_speech(decoded: Decoded) -> bool:
    return decoded.no_speech_prob > _MAX_NO_SPEECH and decoded.avg_logprob < _MIN_LOGPROB


def went_wrong(decoded: Decoded) -> bool:
    return not is_not_speech(decoded) and (decoded.avg_logprob < _MIN_LOGPROB or loops(decoded))


def needs_full_window(decoded: Decoded, speech_seconds: float) -> bool:
    """Stricter than the rest, since a false alarm costs only time."""
    return (
        decoded.unfinished
        or decoded.avg_logprob < _MIN_LOGPROB
        or decoded.no_speech_prob > _MAX_NO_SPEECH
        or len(decoded.text.encode()) < _MIN_BYTES_PER_SECOND * speech_seconds
        or loops(decoded)
    )


def is_crammed(decoded: Decoded) -> bool:
    """Whether aligning found no time for several tokens, as with a repeat that nobody said."""
    lengths = [end - start for start, end in pairwise(decoded.token_times)]
    return sum(length < _INSTANT_SECONDS for length in lengths) > _USUAL_INSTANTS * len(lengths)


def echoes(text: str) -> bool:
    """Whether the text ends by saying something twice, or has a long phrase twice anywhere."""
    plain = _BETWEEN_WORDS.sub(" ", f"{text.lower()} ")
    if any(plain.endswith(plain[-size:] * 2) for size in range(3, _ECHO_CHARACTERS)):
        return True
    phrases = [plain[at : at + _ECHO_CHARACTERS] for at in range(len(plain) - _ECHO_CHARACTERS + 1)]
    return len(set(phrases)) < len(phrases)
