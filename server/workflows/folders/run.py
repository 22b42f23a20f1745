"""One run over all files and targets. Files are translated side by side, so they share batches."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from ct2serve.batching.context import POLL_S, RequestContext
from ct2serve.errors import EngineError, InvalidRequest, Overloaded
from ct2serve.languages import normalize
from ct2serve.text.formats.base.file import UnsupportedType
from ct2serve.text.options import FileOptions, by_target
from ct2serve.workflows.folders.files import update_file
from ct2serve.workflows.folders.paths import Task, lay_out
from ct2serve.workflows.folders.records import Policy, Update
from ct2serve.workflows.folders.rendering import Models, Renderer
from ct2serve.workflows.folders.state import Output, State, open_state

MAX_FILE_BYTES = 100 * 2**20
# Enough to fill batches from files of a sentence or two.
_FILES_AT_ONCE = 64
# Of the sources in memory together.
_BYTES_AT_ONCE = 8 * 2**20

# Told the files that are done, all the files, and the sentences translated so far.
Progress = Callable[[int, int, int], object]


@dataclass
class FileReport:
    source: Path
    output: Path
    target: str
    is_written: bool = False
    # In strings or paragraphs.
    translated: int = 0
    removed: int = 0
    # In sentences.
    from_memory: int = 0
    # A person's translations whose source has changed.
    flags: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # It begins with the path of the file at fault. The output is then as it was.
    error: str | None = None


@dataclass
class Report:
    files: list[FileReport]
    # Each with the reason.
    skipped: list[tuple[Path, str]]
    # Translations whose source has been deleted or renamed. They are left as they are.
    orphans: list[Path] = field(default_factory=list)


def update_folders(
    models: Models,
    paths: Sequence[Path],
    output: str,
    targets: Sequence[str],
    options: FileOptions,
    policy: Policy,
    suffix: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """A fault in one file is in its report. Any other stops the run, and keeps what is done."""
    targets = list(dict.fromkeys(targets))
    try:
        layout = lay_out(paths, output, targets, suffix)
        if not layout.tasks:
            return Report([], layout.skipped)
        run = _Run(models, by_target(options, targets), policy, progress)
        for target in targets:  # Refuses an unknown model or language before anything is made.
            run.renderer(".txt", target).draft(b"")
        with open_state(layout.state_folder) as state:
            files = run.update(layout.tasks, state)
            return Report(
                files, layout.skipped + sorted(run.skipped.items()), _orphans(state, paths, targets)
            )
    except OSError as error:
        raise InvalidRequest(f"{error.filename or output}: {error.strerror}.") from None


class _Run:
    """Only the calling thread writes, to the outputs and to the state."""

    def __init__(
        self,
        models: Models,
        options: dict[str, FileOptions],
        policy: Policy,
        progress: Progress | None,
    ) -> None:
        self._models, self._options = models, options
        self._policy, self._progress = policy, progress
        # Files whose content shows that no format reads them, each with the reason.
        self.skipped: dict[Path, str] = {}
        self._stopped = threading.Event()
        self._context = RequestContext(caller_left=self._stopped.is_set)

    def renderer(self, suffix: str, target: str) -> Renderer:
        options = self._options[target]
        if options.format == "xml" and suffix != ".xml":
            options = options.model_copy(update={"format": "text"})
        return Renderer(self._models, suffix, options, self._context)

    def update(self, tasks: list[Task], state: State) -> list[FileReport]:
        reports = {task: FileReport(task.source, task.output, task.target) for task in tasks}
        running: dict[Future[tuple[bytes | None, Update]], tuple[Task, Renderer, int]] = {}
        waiting, done, sentences = tasks[::-1], 0, 0
        with ThreadPoolExecutor(_FILES_AT_ONCE, "translate") as pool:
            try:
                while waiting or running:
                    held = sum(size for _, _, size in running.values())
                    while waiting and len(running) < _FILES_AT_ONCE and held < _BYTES_AT_ONCE:
                        task = waiting.pop()
                        renderer, size = self.renderer(task.suffix, task.target), _size(task.source)
                        known = state.outputs.get(state.name_of(task.output))
                        future = pool.submit(self._prepare, task, renderer, known, state.folder)
                        running[future] = task, renderer, size
                        held += size
                    finished = wait(running, POLL_S, FIRST_COMPLETED).done
                    # If one stops the run, those that succeeded are written first.
                    for future in sorted(finished, key=lambda own: bool(own.exception())):
                        task, renderer, _ = running.pop(future)
                        if reason := _unsupported(future, task):
                            self.skipped[task.source] = reason
                            del reports[task]
                        else:
                            _finish(future, renderer, reports[task], state)
                        done, sentences = done + 1, sentences + renderer.sentences
                    if self._progress:
                        begun = sum(renderer.sentences for _, renderer, _ in running.values())
                        self._progress(done, len(tasks), sentences + begun)
            finally:
                self._stopped.set()
        return list(reports.values())

    def _prepare(
        self, task: Task, renderer: Renderer, known: Output | None, folder: Path
    ) -> tuple[bytes | None, Update]:
        """The output as it is, and its next version."""
        source, existing = _read(task.source), _read(task.output)
        if source is None:
            raise InvalidRequest(f"{task.source}: The file is gone.")
        records = []
        if known and existing is not None:
            self._require_own(task, known.language, folder / known.source)
            records = known.records
        names = task.source, task.output
        return existing, update_file(renderer, names, source, existing, records, self._policy)

    def _require_own(self, task: Task, language: str, source: Path) -> None:
        if language != normalize(task.target):
            raise InvalidRequest(f"{task.output}: It holds the translation into {language}.")
        if source.exists() and not source.samefile(task.source) and not self._policy.force:
            raise InvalidRequest(
                f"{task.output}: It is the translation of {os.path.normpath(source)}; "
                "--force gives it this source."
            )


def _orphans(state: State, paths: Sequence[Path], targets: Sequence[str]) -> list[Path]:
    """Of the folders and languages that this run is about."""
    folders, languages = [path.resolve() for path in paths], set(map(normalize, targets))
    return [
        state.path_of(name)
        for name, output in sorted(state.outputs.items())
        if output.language in languages
        and not (source := state.path_of(output.source)).exists()
        and any(map(source.resolve().is_relative_to, folders))
        and state.path_of(name).exists()
    ]


def _unsupported(future: Future[tuple[bytes | None, Update]], task: Task) -> str | None:
    error, start = future.exception(), f"{task.source}: "
    if isinstance(error, UnsupportedType) and str(error).startswith(start):
        return str(error).removeprefix(start).rstrip(".")
    return None


def _finish(
    future: Future[tuple[bytes | None, Update]],
    renderer: Renderer,
    report: FileReport,
    state: State,
) -> None:
    try:
        existing, update = future.result()
        output = Output(normalize(report.target), state.name_of(report.source), update.records)
        if update.content == existing:
            state.outputs[state.name_of(report.output)] = output
        elif _read(report.output) != existing:
            raise InvalidRequest(f"{report.output}: It was changed during the run; run again.")
        else:
            state.write(report.output, update.content, output)
    except InvalidRequest as error:
        report.error = str(error)
    except (EngineError, Overloaded) as error:
        report.error = f"{report.source}: {error}"
    except OSError as error:
        report.error = f"{report.output}: {error.strerror}."
    else:
        report.is_written = update.content != existing
        report.translated, report.removed = update.translated, update.removed
        report.flags, report.warnings = update.flags, renderer.warnings
        report.from_memory = renderer.from_memory


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # Reading it will say why.
        return 0


def _read(path: Path) -> bytes | None:
    try:
        if not path.exists():
            return None
        if not path.is_file():
            raise InvalidRequest(f"{path}: It is no ordinary file.")
        if _size(path) > MAX_FILE_BYTES:
            raise InvalidRequest(f"{path}: A file may have {MAX_FILE_BYTES >> 20} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from None
