"""Which files are sources, and where their translations go."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from ct2serve.errors import InvalidRequest
from ct2serve.languages import is_locale
from ct2serve.text.formats import FORMATS, type_of
from ct2serve.workflows.folders.state import STATE_NAME, read_state

# In the output's path, it stands for each target as that was given.
LANGUAGE = "{lang}"

_CODE = re.compile(r"[^\W_][\w@+-]{0,40}")
_SIGNATURE_BYTES = 64


@dataclass(frozen=True)
class Task:
    source: Path
    # The key of its format in FORMATS.
    suffix: str
    target: str
    output: Path


@dataclass
class Layout:
    # The deepest folder that holds the outputs of every language.
    state_folder: Path
    tasks: list[Task] = field(default_factory=list)
    # Each with the reason.
    skipped: list[tuple[Path, str]] = field(default_factory=list)


def lay_out(
    paths: Sequence[Path], output: str, targets: Sequence[str], suffix: str | None
) -> Layout:
    """`suffix` is the format of the files that are named, whatever their own suffix says."""
    _check(paths, output, targets)
    names_file = len(paths) == 1 and not paths[0].is_dir()
    parts = Path(output).parts[: -1 if names_file else None]
    layout = Layout(Path(*takewhile(lambda part: LANGUAGE not in part, parts)))
    folders = (Path.cwd() / (path if path.is_dir() else path.parent) for path in paths)
    root = os.path.commonpath(list(map(os.path.normpath, folders)))
    sources: dict[str, tuple[Path, str]] = {}
    for path in paths:
        is_folder = path.is_dir()
        for file in _files(path, output, targets, layout) if is_folder else [path]:
            try:
                kind = _listed_type(file) if is_folder else suffix or _named_type(file)
            except InvalidRequest as error:
                if names_file:
                    raise
                layout.skipped.append((file, str(error).partition(";")[0].rstrip(".")))
            else:
                sources[os.path.relpath(file, root)] = file, kind
    for name, (source, kind) in sorted(sources.items()):
        mirrored = Path(name).with_suffix(".po") if kind == ".pot" else Path(name)
        for target in targets:
            own = Path(output.replace(LANGUAGE, target))
            layout.tasks.append(Task(source, kind, target, own if names_file else own / mirrored))
    _check_distinct(layout.tasks)
    return layout


def _check(paths: Sequence[Path], output: str, targets: Sequence[str]) -> None:
    if not paths or not targets:
        raise InvalidRequest("Name at least one path and one target language.")
    if missing := next((path for path in paths if not path.exists()), None):
        raise InvalidRequest(f"{missing}: no such file or folder.")
    for target in targets:
        if not _CODE.fullmatch(target):
            raise InvalidRequest(f"'{target[:40]}' is no language code.", param="target")
    if unknown := re.search(r"\{\w*\}", output.replace(LANGUAGE, "")):
        raise InvalidRequest(f"The output has {unknown[0]}, but only {LANGUAGE} is filled in.")
    if len(targets) > 1 and LANGUAGE not in output:
        raise InvalidRequest(f"With several targets the output needs {LANGUAGE}: out/{LANGUAGE}.")


def _check_distinct(tasks: list[Task]) -> None:
    sources = {task.source.resolve() for task in tasks}
    outputs: dict[Path, Task] = {}
    for task in tasks:
        if (real := task.output.resolve()) in sources:
            raise InvalidRequest(f"{task.output} is a source, so it cannot be an output.")
        if (other := outputs.setdefault(real, task)) is not task:
            raise InvalidRequest(f"{other.source} and {task.source} would both be {task.output}.")


def _files(root: Path, output: str, targets: Sequence[str], layout: Layout) -> Iterator[Path]:
    """Without hidden files, and without this run's or any earlier run's translations."""
    first, *rest = map(re.escape, os.path.realpath(output).split(LANGUAGE))
    pattern = re.compile(first + "([^/]+)" + r"(?:\1)".join(rest) if rest else first)
    found: list[Path] = []
    translations: set[Path] = set()

    def enters(folder: Path) -> bool:
        match = pattern.fullmatch(str(folder.resolve()))
        if folder.name.startswith(".") or (match and (not rest or match[1] in targets)):
            return False
        if match and is_locale(match[1]):
            layout.skipped.append((folder, "It is where another language's translations go"))
            return False
        if folder.is_symlink():
            layout.skipped.append((folder, "A link to a folder is not followed"))
        return True

    def fail(error: OSError) -> None:
        raise InvalidRequest(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(root, onerror=fail):
        folders[:] = [name for name in sorted(folders) if enters(Path(parent, name))]
        found += (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        if STATE_NAME in names:
            translations |= {Path(parent, name) for name in read_state(Path(parent, STATE_NAME))}
    # A folder of nothing but translations is the source of further ones.
    yield from [file for file in found if file not in translations] or found


def _listed_type(file: Path) -> str:
    """In a folder, a file with an unknown suffix is seldom prose."""
    if not file.is_file():
        raise InvalidRequest("It is no ordinary file")
    if file.suffix.lower() not in FORMATS:
        raise InvalidRequest(f"Cannot translate '{file.suffix or file.name}' files")
    return file.suffix.lower()


def _named_type(file: Path) -> str:
    if not file.is_file():
        raise InvalidRequest(f"{file} is no ordinary file.")
    with file.open("rb") as opened:
        return type_of(file.name, opened.read(_SIGNATURE_BYTES))
