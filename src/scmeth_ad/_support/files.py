"""Writing files whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .leftovers import remove_leftovers, temporary_name

FilePath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Changes:
    """Files to replace and to remove. Get one from `written_together`."""

    def __init__(self) -> None:
        self.temporaries: dict[Path, Path] = {}
        self.removals: list[Path] = []

    def replace(self, path: FilePath) -> Path:
        """An empty file beside `path`, with its suffix and permissions, that will take its place."""
        check_replaceable(path)
        target = _target(path)
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
        remove_leftovers(target.parent)
        temporary = self.temporaries.setdefault(target, target.with_name(temporary_name() + target.suffix[:16]))
        try:
            temporary.touch(mode=0o600 if target.exists() else 0o666)
        except OSError as error:
            raise OSError(error.errno, f"Cannot write {path}: {error.strerror}.") from error
        if target.exists():
            _copy_permissions(target, temporary)
        return temporary

    def remove(self, path: Path) -> None:
        """Have no file at `path` afterwards."""
        check_replaceable(path)
        if temporary := self.temporaries.pop(_target(path), None):
            temporary.unlink()
        self.removals.append(path)


@contextmanager
def written_together() -> Iterator[Changes]:
    """Make the changes once the block has succeeded, or else none of them."""
    changes = Changes()
    try:
        yield changes
        for path in changes.removals:  # first, because where letter case is ignored a new file may have such a name
            path.unlink(missing_ok=True)
        for target, temporary in changes.temporaries.items():
            temporary.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM or not changes.temporaries:
            raise
        fault = f"Cannot write {list(changes.temporaries)[-1]}: {os.strerror(error.errno)}"
        raise OSError(error.errno, f"{fault}. Make room, or write to another disk.") from error
    finally:
        for temporary in changes.temporaries.values():
            temporary.unlink(missing_ok=True)


@contextmanager
def written_whole(path: FilePath) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block succeeds."""
    with written_together() as changes:
        yield changes.replace(path)


def check_replaceable(path: FilePath) -> None:
    """Raise if `path` is something that a renamed file would wrongly displace."""
    target = _target(path)
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: a folder has that name.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only, or no ordinary file. Choose another name.")


def _target(path: FilePath) -> Path:
    return Path(path).expanduser().resolve()


def _copy_permissions(old: Path, new: Path) -> None:
    """Before anything is written, so that private content is never open to others."""
    state = old.stat()
    if hasattr(os, "chown"):
        for owner in (-1, state.st_uid):  # only root may give a file away
            with suppress(OSError):
                os.chown(new, owner, state.st_gid)
    with suppress(OSError):  # some network file systems have no permissions
        shutil.copystat(old, new)
        new.touch()
        if new.stat().st_gid != state.st_gid:
            new.chmod(state.st_mode & ~0o070)  # those rights were another group's
