"""Evaluating, acting and loading, against what one would write with NumPy and Gymnasium."""

import gymnasium as gym
import numpy as np
import pytest

import fastcart as fc


@pytest.fixture(scope="module")
def agent():
    return fc.train(seed=0).agent


def make_numpy_policy(agent):
    q, edges = agent.q, agent.edges
    return lambda observations: q[
        tuple(map(np.searchsorted, edges, observations.T, ["right"] * 4, strict=True))
    ].argmax(axis=-1)


def make_torch_policy(agent):
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    layers = torch.nn.Linear(4, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 2)
    network = torch.nn.Sequential(*layers).requires_grad_(False)
    network.load_state_dict({name: torch.as_tensor(array) for name, array in agent.state_dict().items()})
    return lambda observations: network(torch.from_numpy(observations)).numpy().argmax(axis=-1)


def make_vector_env_call(policy, episodes):
    env = gym.make_vec("CartPole-v1", episodes)

    def run_episodes():
        observations, _ = env.reset(seed=0)
        for _ in range(500):
            observations, *_ = env.step(policy(observations))
        return 500 * episodes

    return run_episodes


@pytest.mark.parametrize("implementation", ["fastcart", "Gymnasium's vector env"])
@pytest.mark.parametrize("episodes", [1, 100, 10_000])
def test_evaluate_agent(run_benchmark, agent, episodes, implementation):
    call, peer_call = (
        lambda: int(agent.evaluate(episodes).sum()),
        make_vector_env_call(make_numpy_policy(agent), episodes),
    )
    run_benchmark(f"`agent.evaluate({episodes})`", implementation, call if implementation == "fastcart" else peer_call)


@pytest.mark.parametrize("implementation", ["fastcart", "Gymnasium's vector env"])
def test_evaluate_formula(run_benchmark, implementation):
    def policy(observations):
        return (3 * observations[:, 2] + observations[:, 3] > 0).astype(np.int64)

    call, peer_call = lambda: int(fc.evaluate(policy, 100, seed=0).sum()), make_vector_env_call(policy, 100)
    run_benchmark("`fc.evaluate(formula, 100)`", implementation, call if implementation == "fastcart" else peer_call)


@pytest.mark.parametrize("implementation", ["fastcart", "NumPy"])
@pytest.mark.parametrize("shape", [(4,), (100_000, 4)], ids=str)
def test_act(run_benchmark, agent, shape, implementation):
    batches = list(np.random.default_rng(0).normal(0, 0.3, (1 + 4000 // np.prod(shape), *shape)).astype(np.float32))
    act, count = agent.act if implementation == "fastcart" else make_numpy_policy(agent), np.size(batches) // 4
    run_benchmark(
        f"`agent.act`, shape {shape}", implementation, lambda: [*map(act, batches)] and count, "actions", rounds=20
    )


@pytest.mark.parametrize("implementation", ["fastcart", "PyTorch"])
@pytest.mark.parametrize("shape", [(4,), (100_000, 4)], ids=str)
def test_act_with_a_network(run_benchmark, shape, implementation):
    agent = fc.train("ppo", seed=0, net_arch=(64, 64)).agent
    batches = list(np.random.default_rng(0).normal(0, 0.3, (1 + 4000 // np.prod(shape), *shape)).astype(np.float32))
    act, count = agent.act if implementation == "fastcart" else make_torch_policy(agent), np.size(batches) // 4
    job = f"`agent.act` of a 64-64 network, shape {shape}"
    run_benchmark(job, implementation, lambda: [*map(act, batches)] and count, "actions")


@pytest.mark.parametrize("bins", [4, 30])
def test_load(benchmark, tmp_path, bins):
    fc.train("classic-q", seed=0, bins=bins).agent.save(tmp_path / "agent.npz")
    benchmark.group = f"`Agent.load`, {bins**4:,} states"
    benchmark.pedantic(fc.Agent.load, [tmp_path / "agent.npz"], rounds=10)
