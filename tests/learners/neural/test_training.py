"""Known values, budgets, pauses, batches and divergence."""

import numpy as np
import pytest

import fastcart as fc
from fastcart.learners import runs
from fastcart.learners.base import RunSet
from fastcart.learners.neural import batch, evaluation
from fastcart.training.driver import BatchTrainer
from tests.sweeps.support import assert_rows_equal_train

SHORT_CONFIGS = {
    "dqn": fc.Config(algorithm="dqn", net_arch=(12, 6), activation_fn="relu", gradient_steps=2, buffer_size=300),
    "reinforce": fc.Config(algorithm="reinforce", net_arch=(5,)),
    "ppo": fc.Config(algorithm="ppo", net_arch=(8,), n_envs=4, n_steps=25, batch_size=32, n_epochs=2),
}
SHORT_CONFIGS = {
    name: config.replace(learning_rate=0.01, total_timesteps=1000, eval_episodes=5)
    for name, config in SHORT_CONFIGS.items()
}
# Without a force or a start offset the state is always 0, so this is a two-armed bandit with rewards -1 and 2.
BANDIT = {"force_mag": 0, "start_range": 0, "max_episode_steps": 1, "step_reward": "3 * action - 1", "anneal_lr": True}
ORIGIN = np.zeros(4)

for_each_algorithm = pytest.mark.parametrize("config", SHORT_CONFIGS.values(), ids=SHORT_CONFIGS)


def summarize_run(run):
    return run.steps, run.lengths.tolist(), run.score, [array.tobytes() for array in run.agent.state_dict().values()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"on_limit": "zero"}, [-1, 2]),
        ({}, [1, 4]),  # Q(right) = 2 + 0.5 * Q(right), and Q(left) = -1 + 0.5 * Q(right)
        ({"double_q": True, "loss": "huber", "target_tau": 0.2}, [1, 4]),
    ],
)
def test_dqn_learns_the_values_of_a_bandit(options, expected):
    options |= {"gamma": 0.5, "total_timesteps": 4000, "target_update_interval": 20, "net_arch": (8,)}
    run = fc.train(SHORT_CONFIGS["dqn"], seed=0, activation_fn="tanh", ortho_init=False, **BANDIT, **options)
    np.testing.assert_allclose(run.agent.compute_action_values(ORIGIN), expected, atol=1e-3)


@pytest.mark.parametrize("algorithm", ["reinforce", "ppo"])
def test_policy_gradients_learn_the_optimal_soft_policy_of_a_bandit(algorithm):
    """The policy that maximizes reward + c * entropy has the log-odds (2 - -1) / c."""
    options = {"ent_coef": 2, "normalize_advantage": False, "on_limit": "zero", "total_timesteps": 40_000}
    run = fc.train(SHORT_CONFIGS[algorithm], seed=0, **BANDIT, **options)
    left, right = run.agent.compute_action_values(ORIGIN)
    assert right - left == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize(("preset", "max_median_steps"), [("dqn", 6000), ("ppo", 3000), ("reinforce", 20_000)])
@pytest.mark.slow
def test_presets_solve_cartpole(preset, max_median_steps):
    rows = fc.sweep(preset, seeds=50, workers=1).runs
    assert np.count_nonzero(rows["solved"]) >= 49
    assert np.median(rows["steps"]) <= max_median_steps


@for_each_algorithm
def test_sweep_rows_equal_train(config):
    config = config.replace(check_every_steps=300, check_episodes=3)
    configs = [config, config.replace(learning_rate=0.03, total_timesteps=750, length=0.7, max_episode_steps=30)]
    assert_rows_equal_train(fc.sweep(configs, seeds=[4, 2**63 - 1], workers=1), configs, [4, 2**63 - 1])


@for_each_algorithm
def test_pauses_do_not_change_results(config, monkeypatch):
    expected = summarize_run(fc.train(config, seed=1))
    for interval in ({"check_every": 3}, {"check_every_steps": 37}):
        assert summarize_run(fc.train(config, seed=1, keep_best=False, **interval)) == expected
    monkeypatch.setattr(runs, "INITIAL_EPISODE_CAPACITY", 1)
    for module in (batch, evaluation):
        monkeypatch.setattr(module, "compute_work_budget", lambda network: 3)
    assert summarize_run(fc.train(config, seed=1)) == expected


@for_each_algorithm
def test_keep_best_restores_the_best_checkpoint(config):
    config = config.replace(check_every=4, learning_rate=0.3)
    candidates = (fc.train(config, seed=seed) for seed in range(10))
    run = next(run for run in candidates if run.kept_checkpoint < run.episodes)
    shorter = fc.train(config, seed=run.seed, max_episodes=run.kept_checkpoint)
    assert summarize_run(run)[2:] == summarize_run(shorter)[2:]


@pytest.mark.parametrize(("algorithm", "expected"), [("dqn", 1099), ("reinforce", 1099), ("ppo", 1000)])
def test_total_timesteps_is_exact_except_for_partial_rollouts(algorithm, expected):
    run = fc.train(SHORT_CONFIGS[algorithm], seed=0, total_timesteps=1099)
    assert run.steps == expected > run.lengths.sum()


@for_each_algorithm
def test_episode_budgets_and_stop_rules_end_training_at_once(config):
    run = fc.train(config, seed=0, max_episode_steps=5, max_episodes=6)  # Four environments finish together.
    assert (run.episodes, run.stopped) == (6, False)
    run = fc.train(config, seed=0, max_episode_steps=5, stop=fc.Streak(7))
    assert (run.lengths.tolist(), run.stopped) == ([5] * 7, True)


def test_an_annealed_learning_rate_never_becomes_negative():
    """The budget is 1 episode of at most 9 steps, which the first rollout of 16 environments already exceeds."""
    options = {"n_envs": 16, "n_steps": 1, "max_episode_steps": 9, "anneal_lr": True, "total_timesteps": None}
    config = SHORT_CONFIGS["ppo"].replace(max_episodes=1, **options)
    run, first_rollout = fc.train(config, seed=0), fc.train(config, seed=0, total_timesteps=16)
    assert run.steps > 100
    np.testing.assert_equal(run.agent.state_dict(), first_rollout.agent.state_dict())


@pytest.mark.parametrize("net_arch", [(), (1,), (65, 130)])
@pytest.mark.parametrize("activation_fn", ["tanh", "relu"])
def test_dqn_acts_in_training_as_its_agent_does(net_arch, activation_fn):
    greedy = {"learning_rate": 0, "exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 1000}
    run = fc.train(SHORT_CONFIGS["dqn"], seed=6, net_arch=net_arch, activation_fn=activation_fn, **greedy)
    assert run.lengths.tolist() == run.agent.evaluate(run.episodes, seed=6).tolist()


@for_each_algorithm
@pytest.mark.parametrize("reward", [1e30, 1e300, "1 / (step - 3)"], ids=["moment", "float32", "expression"])
def test_a_diverged_run_is_reported_and_has_no_score(config, reward, tmp_path):
    run = fc.train(config, seed=0, step_reward=reward, check_every_steps=500)
    assert (run.diverged, run.score, run.solved) == (True, None, False)
    assert run.steps < 500
    for use_agent in (run.agent.evaluate, lambda: run.agent.act(ORIGIN), lambda: run.agent.save(tmp_path / "a.npz")):
        with pytest.raises(ValueError, match="diverged"):
            use_agent()


@for_each_algorithm
@pytest.mark.parametrize("max_grad_norm", [None, 1.0])
@pytest.mark.parametrize("reward", [1e25, 3e38], ids=["squared gradients overflow", "gradients overflow"])
def test_a_diverged_run_does_not_affect_its_batch(config, max_grad_norm, reward):
    configs = [config.replace(step_reward=reward, max_grad_norm=max_grad_norm), config]
    trainer = BatchTrainer(RunSet(configs, np.arange(2), np.array([0, 0])), keep_agents=True)
    assert trainer.train().diverged.tolist() == [True, False]
    np.testing.assert_equal(trainer.batch.get_agent(1).state_dict(), fc.train(config, seed=0).agent.state_dict())


@for_each_algorithm
def test_a_long_run_returns_to_python_and_can_be_cancelled(config):
    def cancel_training():
        raise KeyboardInterrupt

    config = config.replace(total_timesteps=10**9, force_mag=0, start_range=0)
    trainer = BatchTrainer(RunSet.from_run(config, 0))
    with pytest.raises(KeyboardInterrupt):
        trainer.train(cancel_training)
    assert 0 < trainer.batch.get_training_stats().steps[0] < 500_000
