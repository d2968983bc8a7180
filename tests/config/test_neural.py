"""The options of the network learners."""

import pytest

import fastcart as fc


@pytest.mark.parametrize(
    ("preset", "options", "message"),
    [
        ("dqn", {"net_arch": (8,) * 5}, "net_arch must have at most 4 hidden layers"),
        ("dqn", {"net_arch": (8, 513)}, "each size in net_arch must be an integer from 1 to 512, but is 513"),
        ("dqn", {"net_arch": 0}, "each size in net_arch must"),
        ("dqn", {"buffer_size": 1_000_001}, "buffer_size must be an integer from 1 to 1,000,000"),
        ("dqn", {"batch_size": 65_537}, "batch_size must be an integer from 1 to 65,536"),
        ("dqn", {"n_steps": 8}, "n_steps would have no effect: it needs algorithm ppo"),
        ("dqn", {"alpha": 0.1}, "did you mean 'learning_rate'"),
        ("dqn", {"on_limit": "skip"}, "on_limit=skip needs one-step updates"),
        ("ppo", {"n_envs": 129}, "n_envs must be an integer from 1 to 128"),
        ("ppo", {"n_envs": 100, "n_steps": 10_001}, r"at most 1,000,000 steps, but n_envs \* n_steps is 1,000,100"),
        ("ppo", {"n_steps": 64, "total_timesteps": 63}, "total_timesteps=63 is less than one rollout"),
        ("reinforce", {"max_episode_steps": 10**7, "total_timesteps": 10**7}, "but max_episode_steps is 10,000,000"),
        ("reinforce", {"clip_range": 0.1}, "clip_range would have no effect"),
        ("stable", {"net_arch": 8}, "net_arch would have no effect: it needs algorithm dqn, reinforce or ppo"),
    ],
)
def test_invalid_options_are_refused_by_name(preset, options, message):
    with pytest.raises(ValueError, match=message):
        fc.PRESETS[preset].replace(**options)


@pytest.mark.parametrize(("value", "expected"), [("64,32", (64, 32)), ("8", (8,)), ([4], (4,)), ("[]", ())])
def test_net_arch_is_a_tuple_of_sizes(value, expected):
    assert fc.PRESETS["ppo"].replace(net_arch=value).net_arch == expected
