"""Gradients and whole runs equal those of PyTorch, up to float32 rounding."""

import numpy as np
import pytest

import fastcart as fc
from fastcart.learners.base import RunSet
from fastcart.learners.neural.adam import BETA_1
from fastcart.learners.neural.layout import LANE_COUNT, iter_named_parameters, plan_network
from fastcart.training.driver import BatchTrainer

pytestmark = pytest.mark.slow
reference = pytest.importorskip("tests.learners.neural.reference", reason="needs PyTorch", exc_type=ImportError)

# A large `adam_epsilon` keeps Adam from amplifying the rounding errors of gradients that are nearly 0.
COMMON = fc.Config(algorithm="dqn", learning_rate=0.01, adam_epsilon=1e-3, max_episode_steps=20, eval_episodes=0)
DQN = COMMON.replace(learning_starts=40, train_freq=8, target_update_interval=24, buffer_size=70, total_timesteps=200)
PPO = COMMON.replace(algorithm="ppo", n_steps=40, n_epochs=3, batch_size=16, total_timesteps=170, net_arch=(8,))
REINFORCE = COMMON.replace(algorithm="reinforce", max_episodes=10)
REWARDS = {"step_reward": "1 - abs(theta) / 0.21 + 0.1 * action", "fall_reward": "-3 if step < 15 else x"}
RUN_CASES = {
    "dqn": DQN.replace(net_arch=(120, 84), activation_fn="relu", ortho_init=False, batch_size=128, learning_rate=1e-3),
    "double dqn": DQN.replace(net_arch=(9, 5), double_q=True, batch_size=150, on_limit="zero", anneal_lr=True),
    "huber dqn": DQN.replace(net_arch=(33,), loss="huber", gradient_steps=3, max_grad_norm=0.3, **REWARDS),
    "soft dqn": DQN.replace(net_arch=(), target_tau=0.1, target_update_interval=1, on_fall="bootstrap", batch_size=5),
    "ppo": PPO.replace(ent_coef=0.1, gae_lambda=0.8, clip_range=0.05, limit_reward=4.0),
    "cleanrl ppo": fc.PRESETS["cleanrl-ppo"].replace(
        n_steps=32, batch_size=50, total_timesteps=400, max_episode_steps=20, learning_rate=3e-3, eval_episodes=0
    ),
    "zoo ppo": PPO.replace(n_envs=17, n_steps=9, batch_size=256, total_timesteps=500, anneal_clip_range=True),
    "relu ppo": PPO.replace(net_arch=(7, 6, 5), activation_fn="relu", batch_size=13, ortho_init=False, **REWARDS),
    "reinforce": REINFORCE.replace(net_arch=(16,), ent_coef=0.05),
    "plain reinforce": REINFORCE.replace(net_arch=(3,), normalize_advantage=False, on_limit="zero", **REWARDS),
}
GRADIENT_CASES = {
    "dqn": DQN.replace(total_timesteps=48, batch_size=150),
    "ppo": PPO.replace(total_timesteps=40, n_epochs=1, batch_size=40, ent_coef=0.1, normalize_advantage=False),
    "reinforce": REINFORCE.replace(max_episodes=1, ent_coef=0.1, max_grad_norm=0.5),
}


@pytest.mark.parametrize("config", RUN_CASES.values(), ids=RUN_CASES)
def test_whole_runs_match_pytorch(config):
    run, expected = fc.train(config, seed=3), reference.train(config, 3)
    assert (run.lengths.tolist(), run.steps) == (expected.lengths, expected.steps)
    initial, expected_state = reference.Trainer(config, 3).networks[0].state_dict(), expected.networks[0].state_dict()
    assert list(run.agent.state_dict()) == list(expected_state)
    for name, values in run.agent.state_dict().items():
        change = (expected_state[name] - initial[name]).abs().max().item()
        np.testing.assert_allclose(values, expected_state[name], rtol=0, atol=1e-3 * change, err_msg=name)


@pytest.mark.parametrize("activation_fn", ["tanh", "relu"])
@pytest.mark.parametrize("config", GRADIENT_CASES.values(), ids=GRADIENT_CASES)
def test_gradients_match_autograd(config, activation_fn):
    config = config.replace(net_arch=(21, 10), activation_fn=activation_fn, ortho_init=False)
    trainer, network = BatchTrainer(RunSet.from_run(config, 5)), plan_network(config.net_arch, activation_fn)
    trainer.train()
    first_moments = trainer.batch._memory.moments.reshape(-1, 2, LANE_COUNT)[:, 0].reshape(-1, network.parameter_count)
    for moments, expected in zip(first_moments, reference.train(config, 5).gradients, strict=True):
        for name, gradient in iter_named_parameters(network, moments / (1 - BETA_1)):
            unit_count, tolerance = len(expected[name]), 1e-5 * np.abs(expected[name]).max()
            np.testing.assert_allclose(gradient[:unit_count], expected[name], rtol=0, atol=tolerance, err_msg=name)
            assert not gradient[unit_count:].any()  # A critic has one output.
