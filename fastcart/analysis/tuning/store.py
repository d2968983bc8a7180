"""The output directory of a search: `tune.json` has its request and its finished trials, as plain JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastcart.sweeps.store import SweepStore
from fastcart.utils import validation
from fastcart.utils.files import PathLike, write_atomically

FORMAT = 1
FILE_NAME = "tune.json"


class Trial(NamedTuple):
    """A finished trial. It has either a `value` or an `error`."""

    samples: Mapping[str, float]
    value: float | None
    error: str | None


def resolve_directory(out: PathLike) -> Path:
    """Return the path of `out`, which must be valid for a sweep but not contain one."""
    store = SweepStore(out)
    if store.read_plan() is not None:
        raise ValueError(f"out={store.path} contains a sweep, not a search; use a new output directory")
    return store.path


def write_trials(directory: Path, request: Mapping[str, Any], trials: Sequence[Trial]) -> None:
    document = {"format": FORMAT, "request": request, "trials": [trial._asdict() for trial in trials]}
    with write_atomically(directory / FILE_NAME) as file:
        file.write(json.dumps(document, allow_nan=False).encode())


def _decode_trial(fields: Any, names: Sequence[str]) -> Trial:
    trial = Trial(**fields)
    for name in names:
        validation.validate_float(name, trial.samples[name])
    if not isinstance(trial.error, str):
        validation.validate_float("value", trial.value)
    return trial


def read_trials(directory: Path, request: Mapping[str, Any]) -> list[Trial]:
    """Return the stored trials, or none for a new directory.

    Raises:
        ValueError: If the file is damaged, or belongs to a different request.
    """
    path = directory / FILE_NAME
    if not path.exists():
        return []
    try:
        document = json.loads(path.read_bytes())
        validation.validate_int("format", document["format"], FORMAT, FORMAT)
        stored = dict(document["request"])
        trials = [_decode_trial(fields, stored["options"]) for fields in document["trials"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid file of tune ({error}); use a new output directory") from None
    differences = [
        f"{key}: stored {stored.get(key, 'unset')}, requested {request.get(key, 'unset')}"
        for key in {**request, **stored}
        if stored.get(key) != request.get(key)
    ]
    if differences:
        raise ValueError(
            f"out={directory} contains a different search ({'; '.join(differences)}); use a new output directory"
        )
    return trials


def check_replay(stored: Sequence[Trial], batch: Sequence[Mapping[str, float]], directory: Path | None) -> None:
    """Raise `ValueError` unless the sampler has proposed the stored trials again, up to the rounding of another CPU."""
    for trial, samples in zip(stored, batch, strict=False):
        if not all(math.isclose(trial.samples[name], sample, rel_tol=1e-6) for name, sample in samples.items()):
            raise ValueError(
                f"out={directory} contains trials that the installed releases of optuna and cmaes do not sample; "
                "install those that began the search, or use a new output directory"
            )
