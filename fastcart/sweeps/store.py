"""The files of a sweep directory.

    plan/0/plan.json    the format, the configs and the first runs
    plan/1/plan.json    the runs that a later call added, and so on
    runs/*.parquet      one file per batch

Files are only ever added, and each appears complete or not at all.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from fastcart.sweeps import plan_file
from fastcart.sweeps.plan import Plan, list_batches
from fastcart.utils import validation
from fastcart.utils.files import PathLike, make_temp_name, resolve_path, write_atomically

PLAN_SUFFIX_BYTES = 32  # The checksum is the last key of a plan file, so the file's last bytes identify it.


class SweepStore:
    """Reads and adds the files of a sweep directory.

    Args:
        path: The directory, which need not exist.
        parameter_name: The name of the caller's parameter, for error messages.

    Raises:
        ValueError: If `path` is not a local path, or a file is in the position of a directory.
    """

    def __init__(self, path: PathLike, parameter_name: str = "out") -> None:
        self.path = resolve_path(path, parameter_name)
        if re.match(r"\w\w+:/", os.fspath(path)):
            raise validation.make_value_error(parameter_name, "be a local path", path)
        for directory in (self.path, self.path / "plan", self.path / "runs"):
            if directory.exists() and not directory.is_dir():
                raise ValueError(f"{directory} is a file, but a sweep needs a directory there")
        self._plan_suffixes: list[bytes] = []

    def get_batch_path(self, name: str) -> Path:
        """Return the path of a batch's Parquet file."""
        return self.path / "runs" / f"{name}.parquet"

    def _get_plan_path(self, segment_index: int) -> Path:
        return self.path / "plan" / str(segment_index) / "plan.json"

    def list_batch_names(self) -> set[str]:
        """Return the names of the finished batches."""
        return {file.stem for file in self.path.glob("runs/[!.]*.parquet")}

    def read_plan(self) -> Plan | None:
        """Return the stored plan, or None if there is none.

        Raises:
            ValueError: If a plan file is missing or corrupt, or if `runs/` has a Parquet file that is not in the plan.
        """
        batch_names = self.list_batch_names()  # Listed first: another process may be adding a segment and its batches.
        documents, self._plan_suffixes = [], []
        for index in range(sum(entry.name.isdecimal() for entry in self.path.glob("plan/*"))):
            path = self._get_plan_path(index)
            try:
                content = path.read_bytes()
            except FileNotFoundError, NotADirectoryError:
                raise ValueError(f"{path} is missing; restore it, or use a new output directory") from None
            documents.append(plan_file.parse_document(content, path))
            self._plan_suffixes.append(content[-PLAN_SUFFIX_BYTES:])
        plan = plan_file.decode_plan(documents) if documents else None
        if unknown_names := batch_names - {batch.name for batch in list_batches(plan.segments if plan else ())}:
            raise ValueError(
                f"{self.get_batch_path(min(unknown_names))} is not in the plan of {self.path}; move it, restore its "
                "plan, or use a new output directory"
            )
        return plan

    def write_last_segment(self, plan: Plan, has_new_design: bool) -> bool:
        """Add the plan's last segment. Return False if another process has added one at that index first."""
        index, content = len(plan.segments) - 1, plan_file.encode_last_segment(plan, has_new_design)
        temp_directory, target = self.path / make_temp_name(str(index)), self._get_plan_path(index).parent
        self.check_identity()
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with write_atomically(temp_directory / "plan.json") as file:
                file.write(content)
            temp_directory.rename(target)  # This fails if the target is a non-empty directory.
        except OSError as error:
            if target.exists():
                return False
            raise OSError(error.errno, error.strerror, os.fspath(target)) from None
        finally:
            shutil.rmtree(temp_directory, ignore_errors=True)
        self._plan_suffixes.append(content[-PLAN_SUFFIX_BYTES:])
        return True

    def check_identity(self) -> None:
        """Raise `ValueError` unless the directory still holds the plan files that this object has read or written."""
        for index, expected_suffix in enumerate(self._plan_suffixes):
            with (
                contextlib.suppress(FileNotFoundError, NotADirectoryError),
                self._get_plan_path(index).open("rb") as file,
            ):
                file.seek(max(0, file.seek(0, os.SEEK_END) - PLAN_SUFFIX_BYTES))
                if file.read() == expected_suffix:
                    continue
            raise ValueError(
                f"{self.path} was moved, deleted or replaced while in use; to resume, pass its new path as out"
            )

    def write_batch(self, name: str, content: bytes | bytearray) -> None:
        """Add a batch's file, unless another process has added it, with the same rows."""
        self.check_identity()
        path = self.get_batch_path(name)
        try:
            if not path.exists():
                with write_atomically(path, self.path / make_temp_name(name)) as file:
                    file.write(content)
                    # If the directory is replaced after this check, the rename does not find the temporary file.
                    self.check_identity()
        except FileNotFoundError:
            self.check_identity()
            if not path.exists():  # Otherwise the other process has removed this one's temporary file.
                raise

    def check_batches_exist(self, names: Iterable[str]) -> None:
        """Raise `ValueError` if the directory has lost any of these batches."""
        self.check_identity()
        if lost_names := set(names) - self.list_batch_names():
            raise ValueError(
                f"{self.get_batch_path(min(lost_names))} was removed during the sweep; run the sweep again"
            )

    def remove_temp_files(self) -> None:
        """Remove the temporary files of killed processes, if their targets exist by now."""
        for temp_path in self.path.glob(".draft-*"):
            if match := re.fullmatch(r"\.draft-[0-9a-f]{16}-([\d-]+)", temp_path.name):
                if (self.path / "plan" / match[1]).exists():
                    shutil.rmtree(temp_path, ignore_errors=True)
                elif self.get_batch_path(match[1]).exists():
                    with contextlib.suppress(OSError):
                        temp_path.unlink()
