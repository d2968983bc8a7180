"""DQN and PPO in JAX. A whole run is one jitted function: training, periodic evaluations and the final evaluation.

It takes its settings from a fastcart config. Its physics are float32, and its random numbers are drawn in bulk for each
round of steps, which is faster than splitting a key on every step.
"""

import math
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
TIME_LIMIT = 500


def step_physics(state, action):
    """Return the next state and whether it is terminal. The last axis of `state` has the four variables."""
    _, x_dot, theta, theta_dot = jnp.moveaxis(state, -1, 0)
    sin, cos = jnp.sin(theta), jnp.cos(theta)
    force = (jnp.where(action, 10.0, -10.0) + 0.05 * theta_dot**2 * sin) / 1.1
    theta_acc = (9.8 * sin - cos * force) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    state = state + 0.02 * jnp.stack([x_dot, force - 0.05 * theta_acc * cos / 1.1, theta_dot, theta_acc], -1)
    return state, (jnp.abs(state[..., 0]) > 2.4) | (jnp.abs(state[..., 2]) > 12 * math.pi / 180)


def draw_start_states(key, *shape):
    return jax.random.uniform(key, (*shape, 4), minval=-0.05, maxval=0.05)


def step_env(config, env, action, start_state):
    """Return the next (state, length), reset if done, and the transition's next state, discount and done flag."""
    state, terminated = step_physics(env[0], action)
    done = terminated | (env[1] + 1 == TIME_LIMIT)
    discount = config.gamma * ~(done if config.on_limit == "zero" else terminated)
    return (jnp.where(done[..., None], start_state, state), jnp.where(done, 0, env[1] + 1)), (state, discount, done)


def create_network(config, key, output_count, head_gain):
    sizes, layers = (4, *config.net_arch, output_count), []
    for index, shape in enumerate(pairwise(sizes)):
        layer_key = jax.random.fold_in(key, index)
        if config.ortho_init:
            gain = head_gain if index == len(config.net_arch) else math.sqrt(2)
            layers.append((jax.nn.initializers.orthogonal(gain)(layer_key, shape), jnp.zeros(shape[1])))
        else:
            values = jax.random.uniform(layer_key, (shape[0] + 1, shape[1]), minval=-1) / math.sqrt(shape[0])
            layers.append((values[1:], values[0]))
    return layers


def apply_network(config, layers, values):
    for weights, bias in layers[:-1]:
        values = (jnp.tanh if config.activation_fn == "tanh" else jax.nn.relu)(values @ weights + bias)
    return values @ layers[-1][0] + layers[-1][1]


def create_optimizer(config, learning_rate):
    clipping = [optax.clip_by_global_norm(config.max_grad_norm)] if config.max_grad_norm else []
    return optax.chain(*clipping, optax.adam(learning_rate, eps=config.adam_epsilon))


def evaluate_policy(config, layers, key, episode_count):
    def take_step(carry):
        states, is_active, total, step = carry
        outputs = apply_network(config, layers, states)
        states, terminated = step_physics(states, outputs[:, 1] > outputs[:, 0])
        return states, is_active & ~terminated, total + is_active.sum(), step + 1

    carry = draw_start_states(key, episode_count), jnp.ones(episode_count, bool), 0, 0
    return lax.while_loop(lambda c: c[1].any() & (c[3] < TIME_LIMIT), take_step, carry)[2] / episode_count


def define_dqn(config, key):
    """Return the initial carry, a function that trains for one round, and the steps in a round."""
    round_steps, optimizer = config.train_freq, create_optimizer(config, config.learning_rate)
    assert config.buffer_size % round_steps == config.target_update_interval % round_steps == 0
    assert (config.gradient_steps, config.target_tau, config.double_q) == (1, 1, False)

    def compute_loss(online, target, batch):
        targets = 1 + batch[:, 9] * apply_network(config, target, batch[:, 4:8]).max(-1)
        q_values = apply_network(config, online, batch[:, :4])
        errors = jnp.where(batch[:, 8] > 0, q_values[:, 1], q_values[:, 0]) - targets
        return (optax.huber_loss(errors) if config.loss == "huber" else errors**2).mean()

    def train_round(carry, steps, key):
        online, target, optimizer_state, buffer, env = carry
        draws = jax.random.uniform(key, (6 * round_steps + config.batch_size,))
        progress = jnp.minimum(1, steps / (config.exploration_fraction * config.total_timesteps))
        epsilon = 1 + (config.exploration_final_eps - 1) * progress

        def take_step(env, draw):
            q_values = apply_network(config, online, env[0])
            action = jnp.where(draw[4] < epsilon, draw[5] < 0.5, q_values[1] > q_values[0])
            next_env, (state, discount, _) = step_env(config, env, action, 0.1 * draw[:4] - 0.05)
            return next_env, jnp.concatenate([env[0], state, jnp.stack([action, discount])])

        env, transitions = lax.scan(take_step, env, draws[config.batch_size :].reshape(-1, 6))
        buffer = lax.dynamic_update_slice(buffer, transitions, (steps % config.buffer_size, 0))
        steps += round_steps
        batch = buffer[(draws[: config.batch_size] * jnp.minimum(steps, config.buffer_size)).astype(int)]

        def update_network():
            updates, next_state = optimizer.update(jax.grad(compute_loss)(online, target, batch), optimizer_state)
            return optax.apply_updates(online, updates), next_state

        online, optimizer_state = lax.cond(
            steps > config.learning_starts, update_network, lambda: (online, optimizer_state)
        )
        target = lax.cond(steps % config.target_update_interval == 0, lambda: online, lambda: target)
        return online, target, optimizer_state, buffer, env

    network_key, env_key = jax.random.split(key)
    online, buffer = create_network(config, network_key, 2, 1.0), jnp.zeros((config.buffer_size, 10))
    return (online, online, optimizer.init(online), buffer, (draw_start_states(env_key), 0)), train_round, round_steps


def define_ppo(config, key):
    """Return the initial carry, a function that trains on one rollout, and the steps in a rollout."""
    round_steps, shape = config.n_envs * config.n_steps, (config.n_steps, config.n_envs)
    update_count = config.n_epochs * round_steps // config.batch_size
    decay = config.anneal_lr / (config.total_timesteps // round_steps)
    optimizer = create_optimizer(config, lambda count: config.learning_rate * (1 - decay * (count // update_count)))

    def compute_loss(networks, batch):
        observations, (actions, old_log_probabilities, old_values, advantages) = batch[:, :4], batch[:, 4:].T
        log_probabilities = jax.nn.log_softmax(apply_network(config, networks[0], observations))
        ratios = jnp.exp(jnp.where(actions > 0, *log_probabilities.T[::-1]) - old_log_probabilities)
        scaled = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
        surrogate = jnp.minimum(scaled * ratios, scaled * ratios.clip(1 - config.clip_range, 1 + config.clip_range))
        entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(-1)
        changes = apply_network(config, networks[1], observations)[:, 0] - old_values
        errors = (changes - advantages) ** 2
        if config.clip_range_vf:
            errors = jnp.maximum(errors, (changes.clip(-config.clip_range_vf, config.clip_range_vf) - advantages) ** 2)
        return (config.vf_coef * errors - surrogate - config.ent_coef * entropy).mean()

    def update_networks(carry, batch):
        updates, optimizer_state = optimizer.update(jax.grad(compute_loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], updates), optimizer_state), None

    def accumulate_advantage(advantage, inputs):
        advantage = inputs[0] + config.gamma * config.gae_lambda * ~inputs[1] * advantage
        return advantage, advantage

    def train_round(carry, _steps, key):
        actor, critic, optimizer_state, env = carry
        action_key, reset_key, shuffle_key = jax.random.split(key, 3)

        def take_step(env, draws):
            log_probabilities = jax.nn.log_softmax(apply_network(config, actor, env[0]))
            action = draws[0] < jnp.exp(log_probabilities[:, 1])
            next_env, transition = step_env(config, env, action, draws[1])
            return next_env, (env[0], action, jnp.where(action, *log_probabilities.T[::-1]), *transition)

        draws = jax.random.uniform(action_key, shape), draw_start_states(reset_key, *shape)
        env, (states, actions, log_probabilities, next_states, discounts, dones) = lax.scan(take_step, env, draws)
        values, next_values = apply_network(config, critic, jnp.stack([states, next_states]))[..., 0]
        errors = 1 + discounts * next_values - values
        _, advantages = lax.scan(accumulate_advantage, jnp.zeros(config.n_envs), (errors, dones), reverse=True)
        samples = jnp.concatenate([states, jnp.stack([actions, log_probabilities, values, advantages], -1)], -1)
        order = jnp.argsort(jax.random.bits(shuffle_key, (config.n_epochs, round_steps)))
        batches = samples.reshape(-1, 8)[order.reshape(update_count, -1)]
        (networks, optimizer_state), _ = lax.scan(update_networks, ((actor, critic), optimizer_state), batches)
        return *networks, optimizer_state, env

    actor_key, critic_key, env_key = jax.random.split(key, 3)
    networks = create_network(config, actor_key, 2, 0.01), create_network(config, critic_key, 1, 1.0)
    env = draw_start_states(env_key, config.n_envs), jnp.zeros(config.n_envs, int)
    return (*networks, optimizer.init(networks), env), train_round, round_steps


def train_seed(config, is_vectorized, seed):
    """Return a run's training steps and its score. With checks, it stops at the first one that passes."""
    network_key, train_key, check_key, eval_key = jax.random.split(jax.random.key(seed), 4)
    carry, train_round, round_steps = (define_dqn if config.algorithm == "dqn" else define_ppo)(config, network_key)
    interval = config.check_every_steps or config.total_timesteps
    assert not config.has_checks or interval % round_steps == 0

    def train_interval(state):
        # Under `vmap` the step count stays a scalar, so that `cond` remains a branch and buffer writes stay in place.
        carry, steps, (is_running, stop_steps, policy) = state

        def run_round(index, carry):
            start = steps + index * round_steps
            return train_round(carry, start, jax.random.fold_in(train_key, start))

        carry = lax.fori_loop(0, interval // round_steps, run_round, carry)
        steps += interval // round_steps * round_steps
        policy = jax.tree.map(partial(jnp.where, is_running), carry[0], policy)
        stop_steps = jnp.where(is_running, steps, stop_steps)
        if config.has_checks:
            score = evaluate_policy(config, carry[0], check_key, config.check_episodes)
            is_running &= score < config.stop.share * TIME_LIMIT
        return carry, steps, (is_running, stop_steps, policy)

    def is_unfinished(state):
        is_running = lax.psum(state[2][0].astype(int), "seeds") > 0 if is_vectorized else state[2][0]
        return is_running & (state[1] + round_steps <= config.total_timesteps)

    _, _, (_, steps, policy) = lax.while_loop(is_unfinished, train_interval, (carry, 0, (True, 0, carry[0])))
    return steps, evaluate_policy(config, policy, eval_key, config.eval_episodes)


def make_trainer(config, group_size):
    """Return a function from seeds to their steps and scores. It trains `group_size` seeds at a time under `vmap`."""
    train = partial(train_seed, config, group_size > 1)
    train_group = jax.vmap(train, axis_name="seeds") if group_size > 1 else lambda seeds: train(seeds[0])
    train_group = jax.jit(train_group, compiler_options=COMPILER_OPTIONS)

    def train_seeds(seeds):
        results = [jax.block_until_ready(train_group(group)) for group in np.reshape(seeds, (-1, group_size))]
        return tuple(np.hstack(column) for column in zip(*results, strict=True))

    return train_seeds
