"""Makes a folder appear whole or not at all."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ct2serve.errors import ConversionError

CHECKPOINT_SUFFIXES = (".pt", ".pth", ".safetensors", ".argosmodel", ".zip")


def check_destination(out_dir: Path, sources: list[Path], force: bool) -> None:
    for source in sources:
        # If the source is a symbolic link, neither the link nor its target may be deleted.
        places = (source.resolve(), source.parent.resolve() / source.name)
        if any(place.is_relative_to(out_dir) for place in places if ".." not in place.parts):
            raise ConversionError(f"{out_dir} holds the source {source}; choose another folder")
    if not out_dir.exists() or (out_dir.is_dir() and not any(out_dir.iterdir())):
        return
    if not _is_model_folder(out_dir):
        raise ConversionError(
            f"{out_dir} exists and is not a model folder, so it is never replaced; choose another"
        )
    # Replacing the folder would also delete what its owner keeps there.
    for path in sorted(out_dir.iterdir()):
        if path.suffix.lower() in CHECKPOINT_SUFFIXES or (
            path.is_dir() and not path.name.startswith(".")
        ):
            raise ConversionError(
                f"{out_dir} also holds {path.name}, so it is not replaced; move that out first"
            )
    if not force:
        raise ConversionError(f"{out_dir} already holds a model; pass --force to replace it")


def _is_model_folder(folder: Path) -> bool:
    return (folder / "model.bin").is_file() and any(folder.glob("*vocabulary*"))


@contextmanager
def staged(out_dir: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `out_dir` if the block succeeds."""
    new_parents = [parent for parent in out_dir.parents if not parent.exists()]
    out_dir.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=_work_prefix(out_dir), dir=out_dir.parent))
    try:
        with FileLock(work / "lock"):
            (work / "new").mkdir()
            yield work / "new"
            if out_dir.exists():
                out_dir.rename(work / "old")
            (work / "new").rename(out_dir)
    finally:
        _clear(work, out_dir)
        with suppress(OSError):  # Removes the folders made above, if a failure left them empty.
            for parent in new_parents:
                parent.rmdir()


def clear_abandoned(out_dir: Path) -> None:
    """Removes the work folders of killed runs. A run in progress keeps its folder locked."""
    for work in out_dir.parent.glob(glob.escape(_work_prefix(out_dir)) + "*"):
        # A run that has made neither folder yet may not have taken its lock yet: leave it.
        if (work / "new").exists() or (work / "old").exists():
            with suppress(OSError):  # FileLock's Timeout is an OSError.
                with FileLock(work / "lock", blocking=False):
                    pass
                _clear(work, out_dir)


def _work_prefix(out_dir: Path) -> str:
    return f".{out_dir.name}.converting-"


def _clear(work: Path, out_dir: Path) -> None:
    if (work / "old").exists() and not out_dir.exists():
        (work / "old").rename(out_dir)
    shutil.rmtree(work, ignore_errors=True)
