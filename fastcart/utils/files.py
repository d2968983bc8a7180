"""Path resolution, overwrite protection and atomic writes, for every file that fastcart reads or writes."""

import contextlib
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from fastcart.utils.validation import make_value_error, validate_bool

type PathLike = str | os.PathLike[str]


def resolve_path(path: PathLike, name: str = "path") -> Path:
    """Return the absolute path, with `~` expanded and symbolic links followed.

    Args:
        path: The path as the caller gave it.
        name: The parameter's name, for the error message.

    Raises:
        ValueError: If `path` is empty or is not a path.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise make_value_error(name, "be a non-empty path", path)
    # `Path.expanduser` raises RuntimeError for a file name such as "~old.npz".
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111


def check_output_path(path: PathLike, is_own_output: Callable[[Path], bool], overwrite: bool = False) -> Path:
    """Check that `path` may be written, without writing anything. Call it before the work that produces the output.

    Args:
        path: The output file. Its directory need not exist.
        is_own_output: Returns whether an existing regular file is an output of the same kind that fastcart wrote.
            An `OSError` or a `ValueError` from it counts as False.
        overwrite: Whether any other regular file may be replaced too.

    Returns:
        The resolved path.

    Raises:
        ValueError: If `path` cannot be written, or if it holds an unrelated file and `overwrite` is False.
    """
    target, overwrite = resolve_path(path), validate_bool("overwrite", overwrite)
    if reason := _find_write_obstacle(target):
        raise ValueError(f"cannot write {os.fspath(path)}: {reason}")
    if overwrite or not target.exists():
        return target
    with contextlib.suppress(OSError, ValueError):
        if is_own_output(target):
            return target
    raise ValueError(
        f"{os.fspath(path)} exists and is not a fastcart output of the same kind; "
        "use another path, or replace it with overwrite=True (--force)"
    )


def _find_write_obstacle(target: Path) -> str | None:
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        pass
    except OSError as error:  # A parent is a file or is not searchable, or the name is too long.
        return error.strerror
    else:
        if not stat.S_ISREG(mode):
            return "it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file"
        if not os.access(target, os.W_OK):
            return "the file is read-only"
    directory = next(parent for parent in target.parents if parent.exists())
    return None if os.access(directory, os.W_OK | os.X_OK) else f"the directory {directory} is not writable"


def make_temp_name(suffix: str = "file") -> str:
    """Return a unique hidden file name that ends in `suffix`."""
    return f".draft-{secrets.token_hex(8)}-{suffix}"


@contextlib.contextmanager
def write_atomically(path: PathLike, temp_path: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to `path` once it is complete and synced to disk.

    If `path` exists, the temporary file has its permissions from the start. Missing directories are created.

    Args:
        path: The output file.
        temp_path: The temporary file, on the same file system. The default is a hidden name beside `path`.

    Raises:
        OSError: If writing fails. The error names `path`, which keeps its previous content.
    """
    target = resolve_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temp_path = temp_path or target.parent / make_temp_name()
    try:
        previous = target.stat() if target.exists() else None
        creation_mode = 0o666 if previous is None else 0o600
        with open(temp_path, "xb", opener=lambda name, flags: os.open(name, flags, creation_mode)) as file:
            if previous is not None:
                _copy_permissions(previous, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        temp_path.unlink(missing_ok=True)


def _copy_permissions(source: os.stat_result, descriptor: int) -> None:
    mode = source.st_mode & 0o777
    if os.fstat(descriptor).st_gid != source.st_gid:
        try:
            os.fchown(descriptor, -1, source.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # The group bits would grant access to a different group.
    with contextlib.suppress(PermissionError):  # FAT and some network file systems have no modes.
        os.fchmod(descriptor, mode)
