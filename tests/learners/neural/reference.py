"""DQN, PPO and REINFORCE in PyTorch on Gymnasium's CartPole, with the random streams that docs/networks.md defines."""

import copy
import itertools
import math

import numpy as np
import torch
from torch import nn

from tests.reference import Environment, iter_xoshiro, make_seed_sequence


def create_layer(config, rng, fan_in, fan_out, gain):
    if config.ortho_init:
        vectors = rng.random((min(fan_in, fan_out), max(fan_in, fan_out), 12)).sum(axis=-1) - 6
        q, r = np.linalg.qr(vectors.T)
        columns = gain * q * np.sign(np.diag(r))
        bias, weight = np.zeros(fan_out), columns.T if fan_in >= fan_out else columns
    else:
        values = rng.uniform(-(fan_in**-0.5), fan_in**-0.5, (1 + fan_in, fan_out))
        bias, weight = values[0], values[1:].T
    layer = nn.Linear(fan_in, fan_out)
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def create_network(config, rng, output_count, head_gain):
    sizes, modules = (4, *config.net_arch), []
    for fan_in, fan_out in itertools.pairwise(sizes):
        modules.append(create_layer(config, rng, fan_in, fan_out, math.sqrt(2)))
        modules.append(nn.Tanh() if config.activation_fn == "tanh" else nn.ReLU())
    return nn.Sequential(*modules, create_layer(config, rng, sizes[-1], output_count, head_gain))


def stack_columns(rows):
    return [torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*rows, strict=True)]


class Trainer:
    """The environments, the networks and the optimizer of one run. `gradients` are those of the first update."""

    def __init__(self, config, seed):
        self.config, self.steps, self.lengths, self.gradients = config, 0, [], None
        self.random_bits = iter_xoshiro(make_seed_sequence(seed, 0).generate_state(4))
        self.sampling_rng = np.random.default_rng(make_seed_sequence(seed, 4))
        self.envs = [Environment(np.random.SeedSequence(seed), config.max_episode_steps) for _ in range(config.n_envs)]
        for env in self.envs:
            env.env.unwrapped.np_random = self.envs[0].env.unwrapped.np_random
        self.observations, self.episode_steps = [None] * config.n_envs, [0] * config.n_envs
        rng = np.random.default_rng(make_seed_sequence(seed, 1))
        if config.algorithm == "dqn":
            self.networks = nn.ModuleList([create_network(config, rng, 2, 1)])
        else:
            self.networks = nn.ModuleList([create_network(config, rng, 2, 0.01), create_network(config, rng, 1, 1)])
        self.optimizer = torch.optim.Adam(self.networks.parameters(), eps=config.adam_epsilon)

    def get_observation(self, index):
        if self.episode_steps[index] == 0:
            self.observations[index] = self.envs[index].reset()
        return self.observations[index]

    def step_env(self, index, action):
        """Return the reward, the discount, whether the episode is over, and the next observation."""
        config = self.config
        self.observations[index], terminated, truncated = self.envs[index].step(action)
        self.steps += 1
        self.episode_steps[index] += 1
        reward, rule = config.step_reward, "bootstrap"
        if terminated:
            reward, rule = config.fall_reward, config.on_fall
        elif truncated:
            reward, rule = reward if config.limit_reward is None else config.limit_reward, config.on_limit
        if not isinstance(reward, float):
            names = dict(zip(("x", "x_dot", "theta", "theta_dot"), self.observations[index].tolist(), strict=True))
            reward = eval(str(reward), {**names, "action": action, "step": self.episode_steps[index]})
        if terminated or truncated:
            self.lengths.append(self.episode_steps[index])
            self.episode_steps[index] = 0
        return reward, config.gamma * (rule == "bootstrap"), terminated or truncated, self.observations[index]

    def minimize_loss(self, loss, remaining_fraction):
        config = self.config
        self.optimizer.zero_grad()
        loss.backward()
        if config.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self.networks.parameters(), config.max_grad_norm)
        self.gradients = self.gradients or [
            {name: parameter.grad.numpy().copy() for name, parameter in network.named_parameters()}
            for network in self.networks
        ]
        self.optimizer.param_groups[0]["lr"] = config.learning_rate * (remaining_fraction if config.anneal_lr else 1)
        self.optimizer.step()


def train_dqn(trainer):
    config, (online,) = trainer.config, trainer.networks
    target, replay_buffer = copy.deepcopy(online), {}
    compute_loss = nn.functional.smooth_l1_loss if config.loss == "huber" else nn.functional.mse_loss
    while trainer.steps < config.total_timesteps:
        observation, bits = trainer.get_observation(0), next(trainer.random_bits)
        epsilon = np.interp(
            trainer.steps,
            [0, config.exploration_fraction * config.total_timesteps],
            [config.exploration_initial_eps, config.exploration_final_eps],
        )
        action = bits & 1 if bits >> 2 < epsilon * 2**30 else int(online(torch.tensor(observation)).argmax())
        transition = observation, action, *trainer.step_env(0, action)
        replay_buffer[(trainer.steps - 1) % config.buffer_size] = transition
        if trainer.steps <= config.learning_starts:
            continue
        for _ in range(config.gradient_steps if trainer.steps % config.train_freq == 0 else 0):
            indices = (trainer.sampling_rng.random(config.batch_size) * len(replay_buffer)).astype(int)
            states, actions, rewards, discounts, _, next_states = stack_columns(replay_buffer[i] for i in indices)
            with torch.no_grad():
                next_actions = (online if config.double_q else target)(next_states).argmax(1, keepdim=True)
                targets = rewards + discounts * target(next_states).gather(1, next_actions)[:, 0]
            loss = compute_loss(online(states).gather(1, actions.long()[:, None])[:, 0], targets)
            trainer.minimize_loss(loss, 1 - trainer.steps / config.total_timesteps)
        if trainer.steps % config.target_update_interval == 0:
            for target_parameter, parameter in zip(target.parameters(), online.parameters(), strict=True):
                target_parameter.data.lerp_(parameter.data, config.target_tau)


def step_policy(trainer):
    """Return a transition of each environment."""
    transitions = []
    for index, observation in enumerate([trainer.get_observation(index) for index in range(len(trainer.envs))]):
        right_probability = trainer.networks[0](torch.tensor(observation)).softmax(0)[1].item()
        action = int(next(trainer.random_bits) >> 2 < right_probability * 2**30)
        transitions.append((observation, action, *trainer.step_env(index, action)))
    return transitions


def compute_weights(config, advantages):
    if config.normalize_advantage and len(advantages) > 1:
        return (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return advantages


def train_reinforce(trainer):
    config, (actor, critic) = trainer.config, trainer.networks
    for _ in range(config.max_episodes):
        episode = step_policy(trainer)
        while not episode[-1][4]:
            episode += step_policy(trainer)
        states, actions, rewards, discounts, _, next_states = stack_columns(episode)
        returns, later_return = torch.empty(len(episode)), critic(next_states[-1]).item()
        for step in reversed(range(len(episode))):
            returns[step] = later_return = rewards[step] + discounts[step] * later_return
        policy, values = torch.distributions.Categorical(logits=actor(states)), critic(states)[:, 0]
        loss = -compute_weights(config, returns - values.detach()) * policy.log_prob(actions)
        loss += config.vf_coef * (values - returns) ** 2 - config.ent_coef * policy.entropy()
        trainer.minimize_loss(loss.mean(), None)


def draw_permutation(rng, count):
    order = []
    for index, unit in enumerate(rng.random(count)):
        order.append(index)
        other = int(unit * (index + 1))
        order[index], order[other] = order[other], index
    return torch.tensor(order)


def train_ppo(trainer):
    config, (actor, critic) = trainer.config, trainer.networks
    size = config.n_envs * config.n_steps
    rollout_count = config.total_timesteps // size
    for rollout_index in range(rollout_count):
        rollout = [transition for _ in range(config.n_steps) for transition in step_policy(trainer)]
        states, actions, rewards, discounts, dones, next_states = stack_columns(rollout)
        with torch.no_grad():
            old_log_probabilities = torch.distributions.Categorical(logits=actor(states)).log_prob(actions)
            old_values = critic(states)[:, 0]
            advantages = rewards + discounts * critic(next_states)[:, 0] - old_values
            for i in reversed(range(size - config.n_envs)):
                advantages[i] += config.gamma * config.gae_lambda * (1 - dones[i]) * advantages[i + config.n_envs]
        returns, remaining_fraction = advantages + old_values, 1 - rollout_index / rollout_count
        clip_range = config.clip_range * (remaining_fraction if config.anneal_clip_range else 1)
        for _ in range(config.n_epochs):
            order = draw_permutation(trainer.sampling_rng, size) if config.batch_size < size else torch.arange(size)
            for batch in order.split(config.batch_size):
                policy = torch.distributions.Categorical(logits=actor(states[batch]))
                ratios = (policy.log_prob(actions[batch]) - old_log_probabilities[batch]).exp()
                weights, values = compute_weights(config, advantages[batch]), critic(states[batch])[:, 0]
                surrogate = torch.min(weights * ratios, weights * ratios.clamp(1 - clip_range, 1 + clip_range))
                errors = (values - returns[batch]) ** 2
                if config.clip_range_vf is not None:
                    changes = (values - old_values[batch]).clamp(-config.clip_range_vf, config.clip_range_vf)
                    errors = torch.max(errors, (old_values[batch] + changes - returns[batch]) ** 2)
                loss = config.vf_coef * errors - surrogate - config.ent_coef * policy.entropy()
                trainer.minimize_loss(loss.mean(), remaining_fraction)


def train(config, seed):
    trainer = Trainer(config, seed)
    {"dqn": train_dqn, "reinforce": train_reinforce, "ppo": train_ppo}[config.algorithm](trainer)
    return trainer
