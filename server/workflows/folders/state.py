"""The state file, and the journal that keeps it true when a run is killed.

The file has a line for each record, under a line for each output, so that git can merge it.
"""

import fcntl
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ct2serve.config.encodings import decode
from ct2serve.errors import InvalidRequest
from ct2serve.workflows.folders.records import Record, digest

STATE_NAME = ".ct2serve-state"
VERSION = 1

_JOURNAL_NAME = f"{STATE_NAME}.journal"
_FIRST_LINE = re.compile(r"ct2serve-state (\d{1,9})")
_OUTPUT = re.compile(r'file (\S+) ("(?:[^"\\]|\\.)*+") from (".*")')
_RECORD = re.compile(
    r"([\w*-]+) ([\w-]{8}) ([-=]|[\w-]{8}(?:,[\w-]{8})*+)( person)?(?: flagged=([\w-]{8}))?",
    re.ASCII,
)

# Half of a document's records are of blank lines, so these are written as a dot.
_BLANK = Record("-", digest(""), (digest(""),))


@dataclass(frozen=True)
class Output:
    language: str
    # By its path from the state's folder.
    source: str
    records: list[Record]


class State:
    """`outputs` is by path from `folder`. One thread at a time may use it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outputs = read_state(folder / STATE_NAME)
        self._saved = dict(self.outputs)
        self._journal = folder / _JOURNAL_NAME
        self._replay()

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def path_of(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder / name))

    def write(self, path: Path, content: bytes, output: Output) -> None:
        """Replaces an output, so that its file and its records change together or not at all.

        The journal names the partial file first. If that is gone after a crash, it was renamed.
        """
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        partial = _partial(real, content)
        entry = [self.name_of(partial.absolute()), _text({self.name_of(path): output})]
        try:
            with self._journal.open("a", encoding="ascii") as journal:
                journal.write(f"\n{json.dumps(entry)}\n")
                journal.flush()
                os.fsync(journal.fileno())
        except OSError:
            partial.unlink()
            raise
        try:
            partial.replace(real)
        except OSError:
            self._discard(partial)
            raise
        self.outputs[self.name_of(path)] = output

    def save(self) -> None:
        """Rewrites the file only if something has changed."""
        self._replay()  # An interrupt may have come between a rename and its record.
        self.outputs = {n: own for n, own in self.outputs.items() if (self.folder / n).exists()}
        self._checkpoint()

    def _checkpoint(self) -> None:
        if self.outputs != self._saved:
            path = self.folder / STATE_NAME
            _partial(path, _text(self.outputs).encode()).replace(path)
            self._saved = dict(self.outputs)
        if self._journal.exists():
            self._journal.unlink()

    def _discard(self, *partials: Path) -> None:
        """The journal must go first, or their absence would mean that they were renamed."""
        self._checkpoint()
        for partial in partials:
            partial.unlink()

    def _replay(self) -> None:
        unfinished = []
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            try:
                name, text = json.loads(line)
            except ValueError:  # Cut short, so its rename never happened.
                continue
            if (partial := self.folder / name).exists():
                unfinished += [partial] * bool(
                    re.fullmatch(r"\..*\.[0-9a-f]{8}\.part", partial.name)
                )
            else:
                self.outputs |= _parse(text, self._journal)
        self._discard(*unfinished)


@contextmanager
def open_state(folder: Path) -> Iterator[State]:
    """For one run at a time. It is saved however the run ends."""
    folder.mkdir(parents=True, exist_ok=True)
    # The lock is on the folder itself, which leaves no file behind to be committed.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidRequest(f"Another run is writing to {folder}.") from None
        state = State(folder)
        try:
            yield state
        finally:
            state.save()
    finally:
        os.close(descriptor)


def read_state(path: Path) -> dict[str, Output]:
    if not path.exists():
        return {}
    try:
        text = decode(path.read_bytes()).text
    except InvalidRequest:
        raise _damaged(path, 1, "") from None
    return _parse(text, path)


def _parse(text: str, path: Path) -> dict[str, Output]:
    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not lines or not (first := _FIRST_LINE.fullmatch(lines[0][1])):
        raise _damaged(path, *(lines or [(1, "")])[0])
    if int(first[1]) > VERSION:
        raise InvalidRequest(f"{path} has version {first[1]}, which needs a later ct2serve.")
    outputs: dict[str, Output] = {}
    output = None
    for number, line in lines[1:]:
        if output and line == ".":
            output.records.append(_BLANK)
        elif output and (found := _RECORD.fullmatch(line)):
            written = {"-": (), "=": (found[2],)}.get(found[3], tuple(found[3].split(",")))
            output.records.append(
                Record(found[1], found[2], written, bool(found[4]), found[5] or "")
            )
        elif (
            (found := _OUTPUT.fullmatch(line))
            and (name := _name(found[2]))
            and (source := _name(found[3]))
        ):
            output = outputs.setdefault(name, Output(found[1], source, []))
        else:
            raise _damaged(path, number, line)
    return outputs


def _name(quoted: str) -> str | None:
    try:
        name = str(json.loads(quoted))
    except ValueError:
        return None
    return None if "\0" in name or PurePosixPath(name).is_absolute() else name


def _damaged(path: Path, number: int, line: str) -> InvalidRequest:
    is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
    problem = "has a merge conflict; keep both sides' lines" if is_conflict else "is damaged"
    return InvalidRequest(
        f"{path}: line {number} {problem}. Nothing was changed. If you delete the file, every "
        "existing translation counts as a person's."
    )


def _text(outputs: dict[str, Output]) -> str:
    lines = [f"ct2serve-state {VERSION}"]
    for name, output in sorted(outputs.items()):
        lines += ["", f"file {output.language} {json.dumps(name)} from {json.dumps(output.source)}"]
        lines += map(_line, output.records)
    return "\n".join([*lines, ""])


def _line(record: Record) -> str:
    if record == _BLANK:
        return "."
    written = "=" if record.written == (record.source,) else ",".join(record.written) or "-"
    notes = " person" * record.by_person + f" flagged={record.flagged}" * bool(record.flagged)
    return f"{record.key} {record.source} {written}{notes}"


def _partial(path: Path, content: bytes) -> Path:
    """A file beside `path`, safely on disk and with its permissions, to be renamed over it."""
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return partial
