"""What is remembered of each translated string, and what follows from that on the next run."""

import base64
import hashlib
from dataclasses import dataclass, field, replace
from enum import Enum, auto

# The key of a record that stands for a whole file.
WHOLE_FILE = "*"


@dataclass(frozen=True, slots=True)
class Record:
    """Holds digests only, so the state is small and has none of the text."""

    # An entry's key, a sample of a paragraph's words, or WHOLE_FILE.
    key: str
    source: str
    # The translation when it was recorded. A paragraph has a digest for each line.
    written: tuple[str, ...]
    by_person: bool = False
    # The translation when its source changed. It stays flagged for as long as it is the same.
    flagged: str = ""


@dataclass(frozen=True)
class Policy:
    # Translate again whatever no person has touched, as after a change of model or glossary.
    force: bool = False
    # The flagged translations are right as they stand.
    reviewed: bool = False


class Action(Enum):
    KEEP = auto()
    TRANSLATE = auto()
    FLAG = auto()


@dataclass
class Update:
    """The next version of one translated file."""

    content: bytes
    records: list[Record]
    # In strings or paragraphs. A file that is updated as a whole counts as one.
    translated: int = 0
    removed: int = 0
    # One message for each translation that a person must look at.
    flags: list[str] = field(default_factory=list)


def digest(content: str | bytes) -> str:
    """A text has the same one with any line ends, since a checkout may change those."""
    data = (
        content
        if isinstance(content, bytes)
        else with_newline(content, "\n").encode(errors="surrogatepass")
    )
    return base64.urlsafe_b64encode(hashlib.blake2s(data, digest_size=6).digest()).decode()


def with_newline(text: str, newline: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", newline)


def newline_of(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def is_untouched(record: Record, current: tuple[str, ...]) -> bool:
    """Whether a model wrote it, and nobody has changed it since. Nothing else is ever replaced."""
    return not record.by_person and record.written == current


def still_flagged(record: Record, current: tuple[str, ...], policy: Policy) -> Record | None:
    """The next record of a person's translation whose source is gone. None: they have seen it."""
    now = digest(",".join(current))
    if policy.reviewed or record.flagged not in ("", now):
        return None
    return replace(record, written=current, by_person=True, flagged=now)


def decide(
    record: Record, source: str, current: tuple[str, ...], policy: Policy
) -> tuple[Action, Record]:
    """What to do with a translation that exists, and its next record if it stays."""
    if is_untouched(record, current):
        is_due = policy.force or record.source != source
        return Action.TRANSLATE if is_due else Action.KEEP, record
    now = digest(",".join(current))
    if not policy.reviewed and (record.source != source or record.flagged == now):
        return Action.FLAG, replace(record, source=source, by_person=True, flagged=now)
    if record.source != source or record.flagged:
        return Action.KEEP, Record(record.key, source, current, by_person=True)
    return Action.KEEP, record
