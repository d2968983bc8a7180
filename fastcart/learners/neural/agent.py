"""`NeuralAgent`: the acting network of a run."""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config, make_env_config
from fastcart.kernels.compiler import kernel, require_jit
from fastcart.learners.agent import Agent, Observations
from fastcart.learners.greedy_loop import encode_tasks
from fastcart.learners.neural.evaluation import play_networks
from fastcart.learners.neural.layout import (
    ACTION_COUNT,
    OBSERVATION,
    Floats,
    Network,
    allocate_floats,
    compute_work_budget,
    create_network,
    iter_named_parameters,
    plan_network,
)
from fastcart.learners.neural.network import compute_outputs
from fastcart.utils import validation


@kernel
def _compute_outputs(
    network: Network, parameters: Floats, observations: Observations, indices: NDArray[np.int32], outputs: Floats
) -> None:
    compute_outputs(network, parameters, observations, OBSERVATION, indices, outputs)


@functools.lru_cache(maxsize=16)
def _get_thread_network(net_arch: tuple[int, ...], activation_fn: str, thread_id: int) -> Network:
    """Return a thread's own scratch memory, so threads can share an agent. Creating it takes longer than one `act`."""
    require_jit("a neural network")
    return create_network(net_arch, activation_fn)


class NeuralAgent(Agent):
    """A multilayer perceptron that acts greedily on its two outputs: Q-values for DQN, and otherwise logits."""

    family = "neural"

    def __init__(self, parameters: Floats, config: Config, seed: int) -> None:
        self._net_arch, self._activation_fn = config.net_arch, config.activation_fn
        # Only the task is kept, so that no limit of training applies to `evaluate(max_episode_steps=...)`.
        self._config, self.seed = Config(**config.task, eval_episodes=config.eval_episodes), seed
        self._parameters = allocate_floats(1, len(parameters))
        self._parameters[0] = parameters

    @classmethod
    def from_file_content(cls, arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> Self:
        """Rebuild the agent from what `save` wrote.

        Args:
            arrays: The entries of `state_dict()`.
            settings: The seed, `eval_episodes`, `net_arch`, `activation_fn` and the task options.

        Returns:
            The agent.

        Raises:
            ValueError: If a setting is invalid, or an array is missing, has another shape or is not finite.
        """
        task = dict(settings)
        seed = validation.resolve_seed(task.pop("seed"))
        options = {name: task.pop(name) for name in ("net_arch", "activation_fn", "eval_episodes")}
        config = make_env_config(task, Config(algorithm="dqn", **options))  # All algorithms have this acting network.
        network = plan_network(config.net_arch, config.activation_fn)
        parameters = np.zeros(network.parameter_count, np.float32)
        views = dict(iter_named_parameters(network, parameters))
        if arrays.keys() != views.keys():
            raise ValueError(f"net_arch={config.net_arch} needs the arrays {list(views)}, but got {list(arrays)}")
        for name, view in views.items():
            if arrays[name].shape != view.shape or arrays[name].dtype != np.float32:
                found = f"{arrays[name].dtype} of shape {arrays[name].shape}"
                raise ValueError(f"{name} must be float32 of shape {view.shape}, but is {found}")
            view[...] = arrays[name]
        agent = cls(parameters, config, seed)
        agent._validate_parameters()
        return agent

    @property
    def net_arch(self) -> tuple[int, ...]:
        """The sizes of the hidden layers."""
        return self._net_arch

    @property
    def activation_fn(self) -> str:
        """The activation of the hidden layers: "tanh" or "relu"."""
        return self._activation_fn

    def state_dict(self) -> dict[str, Floats]:
        """Copy the acting network's parameters, for a `torch.nn.Sequential` of linear layers and activations.

        Returns:
            float32 arrays named "0.weight", "0.bias", "2.weight" and so on. A weight's shape is (outputs, inputs).
        """
        network = plan_network(self.net_arch, self.activation_fn)
        return {name: view.copy() for name, view in iter_named_parameters(network, self._parameters[0])}

    def _get_network(self) -> Network:
        return _get_thread_network(self.net_arch, self.activation_fn, threading.get_ident())

    def _compute_values(self, observations: Observations) -> NDArray[np.float64]:
        network, outputs = self._get_network(), np.empty((len(observations), ACTION_COUNT), np.float32)
        size = min(len(observations), 16 * compute_work_budget(network)) or 1  # Ctrl-C works between the calls.
        for start in range(0, len(observations), size):
            chunk = observations[start : start + size]
            indices = np.arange(len(chunk), dtype=np.int32)
            _compute_outputs(network, self._parameters[0], chunk, indices, outputs[start:])
        return outputs.astype(np.float64)

    def _run_episodes(
        self, config: Config, seed: int, spawn_key: int, episode_count: int, on_progress: Callable[[int], None]
    ) -> NDArray[np.int32]:
        return play_networks(
            self._get_network(),
            self._parameters,
            policy_indices=np.zeros(1, np.int64),
            tasks=encode_tasks([config]),
            seeds=np.array([seed]),
            spawn_key=spawn_key,
            episode_count=episode_count,
            on_progress=on_progress,
        ).lengths.ravel()

    def _validate_parameters(self) -> None:
        if count := np.count_nonzero(~np.isfinite(self._parameters)):
            raise ValueError(f"the network diverged: {count:,} of its parameters are NaN or infinite")

    def _get_file_content(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        return self.state_dict(), {"net_arch": self.net_arch, "activation_fn": self.activation_fn}

    def __repr__(self) -> str:
        config, sizes = self._config, "-".join(map(str, (4, *self.net_arch, ACTION_COUNT)))
        task = f"time limit {config.max_episode_steps}, {config.arithmetic}"
        return f"<Agent with a {sizes} {self.activation_fn} network, {task}>"
