"""Digests of training results. A stored digest changes only with its learner's `results_version`.

`python -m tests.compatibility.digests` adds the digests of new cases, and leaves the stored ones as they are.
"""

import hashlib
import json
from pathlib import Path

import fastcart as fc

CASE_FILES = sorted((Path(__file__).parents[1] / "fixtures" / "digests").glob("*.json"))
SEEDS = [0, 1, 2, 601, 2**63 - 1]
ROW_COLUMNS = [
    *("config", "seed", "episodes", "steps", "falls", "stopped", "diverged"),
    *("check_steps", "check_falls", "score", "reached_limit", "solved"),
]


def get_parameters(agent):
    """Return the arrays that an agent has learned."""
    if hasattr(agent, "state_dict"):
        return agent.state_dict().values()
    return [agent.weights if agent.family == "tile_coding" else agent.q]


def compute_digests(preset, options):
    """Return the config's id, and digests of a sweep's rows and of one run's agent."""
    result, run = fc.sweep(preset, SEEDS, workers=1, **options), fc.train(preset, seed=SEEDS[1], **options)
    rows = json.dumps([result.runs.select(ROW_COLUMNS).to_pylist(), result.lengths.to_pylist()]).encode()
    agent = b"".join(array.tobytes() for array in get_parameters(run.agent)) + repr(run.checks).encode()
    return {
        "id": run.config.id,
        "rows": hashlib.sha256(rows).hexdigest()[:16],
        "agent": hashlib.sha256(agent).hexdigest()[:16],
    }


def add_missing_digests(path):
    cases = json.loads(path.read_text())
    for case in cases:
        case["digests"] = case.get("digests") or compute_digests(case["preset"], case["options"])
    path.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    for case_file in CASE_FILES:
        add_missing_digests(case_file)
