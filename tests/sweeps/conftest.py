import pytest

import fastcart as fc
from fastcart.training.driver import BatchTrainer
from tests.sweeps.support import SHORT, list_batch_files


@pytest.fixture
def out(tmp_path):
    """A finished sweep of 32 seeds in four batches."""
    fc.sweep(SHORT, 32, workers=4, out=tmp_path / "a")
    assert len(list_batch_files(tmp_path / "a")) == 4
    return tmp_path / "a"


@pytest.fixture
def trained_runs(monkeypatch):
    """The config and seed of each run that sweeps train in this process from now on."""
    runs, initialize = [], BatchTrainer.__init__

    def record_runs(trainer, rows, keep_agents=False, **options):
        if not keep_agents:
            runs.extend(
                (rows.configs[i], seed) for i, seed in zip(rows.config_indices, rows.seeds.tolist(), strict=True)
            )
        initialize(trainer, rows, keep_agents, **options)

    monkeypatch.setattr(BatchTrainer, "__init__", record_runs)
    return runs
