"""The options of DQN, REINFORCE and PPO. They take Stable-Baselines3's names where it has one."""

import dataclasses
from typing import Any

from fastcart.config.option import NEURAL_ALGORITHMS, declare_option
from fastcart.utils import validation
from fastcart.utils.validation import (
    make_choice_validator,
    make_float_validator,
    make_int_validator,
    make_optional_validator,
    validate_bool,
    validate_fraction,
)

MAX_HIDDEN_LAYERS, MAX_LAYER_SIZE = 4, 512
MAX_ENVS = 128  # the samples of one forward pass
MAX_BATCH_SIZE = 65_536
MAX_SAMPLES = 1_000_000  # in a replay buffer or a rollout, at 64 bytes each
MAX_STEP_INTERVAL = 1_000_000_000

_ALL: dict[str, Any] = {"algorithms": NEURAL_ALGORITHMS}
_DQN: dict[str, Any] = {"algorithms": ("dqn",)}
_PPO: dict[str, Any] = {"algorithms": ("ppo",)}
_POLICY_GRADIENT: dict[str, Any] = {"algorithms": ("reinforce", "ppo")}
_validate_coefficient = make_float_validator(0, 1e6)
_validate_positive = make_float_validator(1e-6, 1e6)
_validate_interval = make_int_validator(1, MAX_STEP_INTERVAL)


def _validate_net_arch(name: str, value: Any) -> tuple[int, ...]:
    sizes = value if validation.is_sequence(value) else [value]
    if len(sizes) > MAX_HIDDEN_LAYERS:
        raise validation.make_value_error(name, f"have at most {MAX_HIDDEN_LAYERS} hidden layers", value)
    return tuple(validation.validate_int(f"each size in {name}", size, 1, MAX_LAYER_SIZE) for size in sizes)


def _declare_run_option(default: Any, validator: validation.Validator, help: str, **declarations: Any) -> Any:
    return declare_option(default, validator, help, scope="run", **declarations)


def count_samples(config: Any) -> int:
    """Return how many transitions a run stores: the capacity of its replay buffer or of its rollout."""
    if config.algorithm == "ppo":
        return int(config.n_envs * config.n_steps)
    capacity = config.buffer_size if config.algorithm == "dqn" else config.max_episode_steps
    return int(min(capacity, config.total_timesteps or capacity))


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NeuralOptions:
    net_arch: tuple[int, ...] = declare_option(
        (64, 64), _validate_net_arch, "The sizes of the hidden layers.", takes_list=True, **_ALL
    )
    activation_fn: str = declare_option(
        "tanh", make_choice_validator("tanh", "relu"), "The hidden layers' activation: tanh or relu.", **_ALL
    )
    ortho_init: bool = declare_option(
        True, validate_bool, "Orthogonal initial weights, instead of PyTorch's uniform ones.", **_ALL
    )
    learning_rate: float = _declare_run_option(3e-4, validate_fraction, "Adam's step size.", **_ALL)
    anneal_lr: bool = _declare_run_option(
        False, validate_bool, "Decay learning_rate linearly to 0 over the budget.", **_ALL
    )
    adam_epsilon: float = _declare_run_option(1e-8, make_float_validator(1e-12, 1), "Adam's epsilon.", **_ALL)
    max_grad_norm: float | None = _declare_run_option(
        None, make_optional_validator(_validate_positive), "Clip the global gradient norm to this, or none.", **_ALL
    )
    batch_size: int = _declare_run_option(
        64, make_int_validator(1, MAX_BATCH_SIZE), "Samples per gradient step.", algorithms=("dqn", "ppo")
    )

    buffer_size: int = declare_option(
        10_000, make_int_validator(1, MAX_SAMPLES), "Transitions in the replay buffer.", **_DQN
    )
    learning_starts: int = _declare_run_option(
        100, make_int_validator(0, MAX_STEP_INTERVAL), "Steps before the first gradient step.", **_DQN
    )
    train_freq: int = _declare_run_option(4, _validate_interval, "Steps between rounds of gradient steps.", **_DQN)
    gradient_steps: int = _declare_run_option(
        1, make_int_validator(1, 1_000_000), "Gradient steps in each round.", **_DQN
    )
    target_update_interval: int = _declare_run_option(
        500, _validate_interval, "Steps between updates of the target network.", **_DQN
    )
    target_tau: float = _declare_run_option(
        1.0, make_float_validator(1e-6, 1), "The fraction by which the target network moves; 1 copies.", **_DQN
    )
    double_q: bool = _declare_run_option(
        False, validate_bool, "Double DQN: the online network selects the action of the TD target.", **_DQN
    )
    loss: str = _declare_run_option(
        "mse", make_choice_validator("mse", "huber"), "The loss on the TD error: mse or huber.", **_DQN
    )
    exploration_initial_eps: float = _declare_run_option(1.0, validate_fraction, "Epsilon at the start.", **_DQN)
    exploration_final_eps: float = _declare_run_option(0.05, validate_fraction, "Epsilon after its decay.", **_DQN)
    exploration_fraction: float = _declare_run_option(
        0.1, validate_fraction, "The fraction of the budget over which epsilon decays linearly.", **_DQN
    )

    n_envs: int = declare_option(1, make_int_validator(1, MAX_ENVS), "Environments that step together.", **_PPO)
    n_steps: int = declare_option(
        2048, make_int_validator(1, MAX_SAMPLES), "Steps of each environment in a rollout.", **_PPO
    )
    n_epochs: int = _declare_run_option(10, make_int_validator(1, 10_000), "Passes over each rollout.", **_PPO)
    gae_lambda: float = _declare_run_option(
        0.95, validate_fraction, "Lambda of generalized advantage estimation.", **_PPO
    )
    clip_range: float = _declare_run_option(
        0.2, _validate_positive, "Clip the probability ratio at this distance from 1.", **_PPO
    )
    anneal_clip_range: bool = _declare_run_option(
        False, validate_bool, "Decay clip_range linearly to 0 over the budget.", **_PPO
    )
    clip_range_vf: float | None = _declare_run_option(
        None, make_optional_validator(_validate_positive), "Clip the value's change at this distance, or none.", **_PPO
    )
    normalize_advantage: bool = _declare_run_option(
        True, validate_bool, "Standardize the advantages of each minibatch.", **_POLICY_GRADIENT
    )
    ent_coef: float = _declare_run_option(
        0.0, _validate_coefficient, "The weight of the entropy bonus.", **_POLICY_GRADIENT
    )
    vf_coef: float = _declare_run_option(
        0.5, _validate_coefficient, "The weight of the squared value error.", **_POLICY_GRADIENT
    )

    @staticmethod
    def _normalize_group(config: Any) -> None:
        """Validate the options against each other."""
        if config.algorithm not in ("reinforce", "ppo"):
            return
        size = count_samples(config)
        name = "n_envs * n_steps" if config.algorithm == "ppo" else "max_episode_steps"
        if size > MAX_SAMPLES:
            raise ValueError(f"a rollout holds at most {MAX_SAMPLES:,} steps, but {name} is {size:,}")
        if size > (config.total_timesteps or size):
            raise ValueError(f"total_timesteps={config.total_timesteps:,} is less than one rollout: {name} is {size:,}")
