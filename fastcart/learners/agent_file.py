"""The agent file: an `.npz` archive of `format`, `settings` as JSON text, and the arrays of the agent's family.

Format 1 is a tabular agent. Format 2 adds `family`, and is written only for the other families.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config import notation
from fastcart.config.option import FAMILIES
from fastcart.learners.base import get_learner
from fastcart.utils import validation
from fastcart.utils.files import PathLike, check_output_path, resolve_path, write_atomically

FORMAT = 2


def _is_agent_file(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with np.load(path) as archive:
        return {"format", "settings"} <= {*archive} and "eval_episodes" in str(archive["settings"])


def check_agent_path(path: PathLike, overwrite: bool) -> None:
    """Raise `ValueError` unless an agent file may be written at `path`."""
    check_output_path(path, _is_agent_file, overwrite)
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"the name of an agent file must end in .npz, but is {os.fspath(path)}")


def write_agent_file(path: PathLike, family: str, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    header: dict[str, Any] = {"format": 1} if family == "tabular" else {"format": FORMAT, "family": family}
    with write_atomically(path) as file:
        np.savez(file, **header, settings=json.dumps(notation.serialize_value(settings)), **arrays)


def read_agent_file(path: PathLike) -> Any:
    with resolve_path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            version = int(archive["format"])
            if version <= FORMAT:
                return _restore_agent({name: archive[name] for name in archive if name != "format"})
        except KeyError as error:
            raise ValueError(f"{path} is not a valid fastcart agent file: it lacks {error}") from error
        except Exception as error:  # A damaged archive can raise nearly anything.
            raise ValueError(f"{path} is not a valid fastcart agent file: {error}") from error
    raise ValueError(f"{path} has agent format {version}, and this fastcart reads up to {FORMAT}; upgrade fastcart")


def _restore_agent(arrays: dict[str, NDArray[Any]]) -> Any:
    family = validation.make_choice_validator(*FAMILIES)("family", str(arrays.pop("family", "tabular")))
    settings = json.loads(arrays.pop("settings").item())
    return get_learner(family).restore_agent(arrays, settings)
