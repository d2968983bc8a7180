"""A slow, plain trainer over `gym.make("CartPole-v1")` that follows docs/exactness.md.

It imports nothing from fastcart. Its options have fastcart's names, but a schedule is a function of the episode,
a stop rule is a function of the lengths so far, a reward expression is a function of its variables, and a random
table is a low-high tuple.
"""

import collections
import itertools
import math
from fractions import Fraction
from types import SimpleNamespace

import gymnasium as gym
import numpy as np

DEFAULTS = {
    "algorithm": "q-learning",
    "bins": (4, 2, 8, 4),
    "bounds": (2.4, 2.0, 0.5, 2.0),
    "alpha": 0.5,
    "gamma": 0.99,
    "epsilon": 0.0,
    "epsilon_after_step": None,  # a function from epsilon to its next value
    "temperature": None,
    "ties": "left",
    "initial_q": 0.0,
    "step_reward": 1.0,
    "fall_reward": 1.0,
    "limit_reward": None,
    "on_fall": "zero",
    "on_limit": "bootstrap",
    "trace_decay": None,
    "mirror": False,
    "visits": "first",
    "improve_every": 1,
    "max_episodes": 600,
    "total_timesteps": None,
    "stop": None,
    "passing_share": None,  # of `CheckScore`
    "check_every": None,
    "check_every_steps": None,
    "check_episodes": 10,
    "keep_best": True,
    "eval_episodes": 100,
    "eval_task": None,
}
PHYSICS_CONSTANTS = ("gravity", "masscart", "masspole", "length", "force_mag", "tau")
ENV_ATTRIBUTES = (*PHYSICS_CONSTANTS, "kinematics_integrator", "x_threshold", "theta_threshold_radians")
EXPLORATION_KEY, TABLE_KEY, CHECK_KEY, EVALUATION_KEY = range(4)

Transition = collections.namedtuple("Transition", "state action reward discount next_state next_action")


def make_seed_sequence(seed, spawn_key):
    return np.random.SeedSequence(seed, spawn_key=(spawn_key,))


def iter_xoshiro(state):
    """Yield the outputs of xoshiro128++ (Blackman and Vigna, 2019)."""
    a, b, c, d = map(int, state)

    def rotate_left(bits, count):
        return (bits << count | bits >> 32 - count) % 2**32

    while True:
        yield (rotate_left((a + d) % 2**32, 7) + a) % 2**32
        shifted = (b << 9) % 2**32
        c ^= a
        d ^= b
        b ^= c
        a ^= d
        c ^= shifted
        d = rotate_left(d, 11)


def get_interval(bound):
    return (-bound, bound) if np.isscalar(bound) else tuple(bound)


def compute_edges(bins, bounds):
    return [
        np.linspace(*get_interval(bound), entry + 1)[1:-1] if np.isscalar(entry) else np.array(entry, float)
        for entry, bound in zip(bins, bounds, strict=True)
    ]


def discretize(observation, edges):
    return tuple(int(np.digitize(value, row)) for value, row in zip(observation, edges, strict=True))


def make_streak_rule(episodes, share=1):
    def should_stop(lengths, max_episode_steps):
        return len(lengths) >= episodes and min(lengths[-episodes:]) >= Fraction(str(share)) * max_episode_steps

    return should_stop


def make_rolling_mean_rule(episodes, share=1):
    def should_stop(lengths, max_episode_steps):
        threshold = Fraction(str(share)) * max_episode_steps * episodes
        return len(lengths) >= episodes and sum(lengths[-episodes:]) >= threshold

    return should_stop


class Environment:
    """Gymnasium's CartPole, with start states drawn from `seed`: an int or a `SeedSequence`."""

    def __init__(self, seed, max_episode_steps=500, start_range=0.05, **attributes):
        self.env = gym.make("CartPole-v1", max_episode_steps, disable_env_checker=True)
        self.max_episode_steps = max_episode_steps
        self.reset_options = dict(zip(("low", "high"), get_interval(start_range), strict=True))
        cartpole = self.env.unwrapped
        for name, value in attributes.items():
            assert name in ENV_ATTRIBUTES, name
            setattr(cartpole, name, value)
        cartpole.total_mass = cartpole.masspole + cartpole.masscart
        cartpole.polemass_length = cartpole.masspole * cartpole.length
        self.seed = seed if isinstance(seed, int) else None
        if self.seed is None:
            cartpole.np_random = np.random.default_rng(seed)

    def reset(self):
        observation, _ = self.env.reset(seed=self.seed, options=self.reset_options)
        self.seed = None
        return observation

    def step(self, action):
        observation, _, terminated, truncated, _ = self.env.step(action)
        return observation, terminated, truncated

    def run_episodes(self, policy, episode_count):
        """Return the length of each episode, and the number of falls."""
        lengths, fall_count = [], 0
        for _ in range(episode_count):
            observation, length, terminated, truncated = self.reset(), 0, False, False
            while not (terminated or truncated):
                observation, terminated, truncated = self.step(policy(observation))
                length += 1
            lengths.append(length)
            fall_count += terminated
        return lengths, fall_count


def make_greedy_policy(q, edges):
    def select_action(observation):
        q_left, q_right = q[discretize(observation, edges)]
        return int(q_right > q_left)

    return select_action


def get_scheduled_value(schedule, episode):
    return schedule(episode) if callable(schedule) else schedule


def compute_right_probability(q_left, q_right, temperature):
    """Return the softmax probability of action 1."""
    logit = np.float64(q_left - q_right) / max(temperature, 1e-300)
    logit = max(-40.0, logit) if logit < 40.0 else 40.0
    exponential = 0.0
    for power in range(12, -1, -1):
        exponential = math.fma(exponential, logit / 128, 1 / math.factorial(power))
    for _ in range(7):
        exponential *= exponential
    return 1 / (1 + exponential)


class Learner:
    def __init__(self, seed, options):
        self.options = options
        self.edges = compute_edges(options.bins, options.bounds)
        shape = (*(len(row) + 1 for row in self.edges), 2)
        if isinstance(options.initial_q, tuple):
            table = np.random.default_rng(make_seed_sequence(seed, TABLE_KEY)).uniform(*options.initial_q, shape)
        else:
            table = np.full(shape, options.initial_q, float)
        self.tables = [table, table.copy()] if options.algorithm == "double-q" else [table]
        self.behavior_table = table.copy()  # Monte Carlo acts on it.
        self.update_counts = collections.Counter()
        self.random_bits = iter_xoshiro(make_seed_sequence(seed, EXPLORATION_KEY).generate_state(4))
        self.alpha = self.epsilon = self.temperature = None
        self.observations, self.visited_states = [], set()
        self.rewards_are_finite = True

    def get_q(self, index=...):
        first, *second = (table[index] for table in self.tables)
        return 0.5 * (first + second[0]) if second else first.copy()

    def observe(self, observation):
        """Return the observation's state, and the random bits that are drawn for it."""
        state = discretize(observation, self.edges)
        self.observations.append(observation)
        self.visited_states.add(state)
        return state, next(self.random_bits)

    def select_action(self, state, bits):
        q_left, q_right = self.behavior_table[state] if self.options.algorithm == "monte-carlo" else self.get_q(state)
        if self.temperature is not None:
            return int((bits >> 2) < compute_right_probability(q_left, q_right, self.temperature) * 2**30)
        if (bits >> 2) < self.epsilon * 2**30 or (q_left == q_right and self.options.ties == "random"):
            return bits & 1
        return int(q_right > q_left)

    def compute_bootstrap(self, transition, table_index=0):
        q_left, q_right = self.tables[table_index][transition.next_state]
        match self.options.algorithm:
            case "q-learning":
                return max(q_left, q_right)
            case "sarsa":
                return (q_left, q_right)[transition.next_action]
            case "expected-sarsa" if self.temperature is not None:
                probability = compute_right_probability(q_left, q_right, self.temperature)
                return (1 - probability) * q_left + probability * q_right
            case "expected-sarsa":
                return (1 - self.epsilon) * max(q_left, q_right) + self.epsilon * (0.5 * (q_left + q_right))
            case "double-q":
                return self.tables[1 - table_index][transition.next_state][int(q_right > q_left)]

    def compute_reward(self, observation, action, step, terminated, truncated):
        reward = self.options.step_reward
        if terminated:
            reward = self.options.fall_reward
        elif truncated and self.options.limit_reward is not None:
            reward = self.options.limit_reward
        if callable(reward):
            reward = reward(*observation.astype(np.float64), action, step)
        self.rewards_are_finite &= math.isfinite(reward)
        return reward

    def update_table(self, transition, target, table_index=0):
        q, entry = self.tables[table_index], (*transition.state, transition.action)
        mirror_entry = tuple(size - 1 - index for size, index in zip(q.shape, entry, strict=True))
        for index in (entry, mirror_entry) if self.options.mirror else (entry,):
            self.update_counts[table_index, index] += 1
            alpha = 1 / self.update_counts[table_index, index] if self.alpha == "1/visits" else self.alpha
            q[index] += alpha * (target - q[index])

    def learn_from_returns(self, transitions):
        visit_times = collections.defaultdict(list)
        for time, transition in enumerate(transitions):
            visit_times[transition.state, transition.action].append(time)
        episode_return = 0.0
        for time, transition in reversed(list(enumerate(transitions))):
            episode_return = transition.reward + self.options.gamma * episode_return
            times = visit_times[transition.state, transition.action]
            if time == {"first": times[0], "last": times[-1], "every": time}[self.options.visits]:
                self.update_table(transition, episode_return)

    def learn_from_lambda_returns(self, transitions):
        trace_decay, target = self.options.trace_decay, None
        for transition in reversed(transitions):
            bootstrap = self.compute_bootstrap(transition)
            if target is not None:
                bootstrap = (1 - trace_decay) * bootstrap + trace_decay * target
            target = transition.reward + transition.discount * bootstrap
            self.update_table(transition, target)

    def iter_episode(self, env, episode):
        """Train for one episode. After each step and its updates, yield the step number, terminated and truncated."""
        options, transitions = self.options, []
        self.alpha = get_scheduled_value(options.alpha, episode)
        self.temperature = get_scheduled_value(options.temperature, episode)
        if episode == 0 or not options.epsilon_after_step:
            self.epsilon = get_scheduled_value(options.epsilon, episode)
        state, bits = self.observe(env.reset())
        action = self.select_action(state, bits)
        for step in itertools.count(1):
            observation, terminated, truncated = env.step(action)
            if options.epsilon_after_step:
                self.epsilon = options.epsilon_after_step(self.epsilon)
            next_state, bits = self.observe(observation)
            reward = self.compute_reward(observation, action, step, terminated, truncated)
            rule = options.on_fall if terminated else options.on_limit if truncated else "bootstrap"
            discount = 0.0 if rule == "zero" else options.gamma
            transition = Transition(state, action, reward, discount, next_state, self.select_action(next_state, bits))
            transitions.append(transition)
            if options.algorithm != "monte-carlo" and options.trace_decay is None and rule != "skip":
                table_index = (bits >> 1) & 1 if options.algorithm == "double-q" else 0
                target = reward + discount * self.compute_bootstrap(transition, table_index)
                self.update_table(transition, target, table_index)
            state = next_state
            action = transition.next_action if options.algorithm == "sarsa" else self.select_action(next_state, bits)
            if terminated or truncated:
                break
            yield step, False, False

        if options.algorithm == "monte-carlo":
            self.learn_from_returns(transitions)
            if (episode + 1) % options.improve_every == 0:
                self.behavior_table = self.get_q()
        elif options.trace_decay is not None:
            self.learn_from_lambda_returns(transitions)
        yield step, terminated, truncated


def run_training(learner, env, evaluate_table):
    """Train to the end of the budget, with periodic evaluations. Return the run's record, with its kept table."""
    options = learner.options
    run = SimpleNamespace(lengths=[], steps=0, falls=0, stopped=False, check_steps=0, check_falls=0, check_rows=[])
    best_score, best_q = -math.inf, None
    steps = itertools.chain.from_iterable(learner.iter_episode(env, episode) for episode in itertools.count())
    for step, terminated, truncated in steps:
        run.steps += 1
        is_check_due = options.check_every_steps and run.steps % options.check_every_steps == 0
        if terminated or truncated:
            run.lengths.append(step)
            run.falls += terminated
            run.stopped = options.stop is not None and options.stop(run.lengths, env.max_episode_steps)
            is_check_due = is_check_due or (options.check_every and len(run.lengths) % options.check_every == 0)
        is_finished = run.stopped or len(run.lengths) == options.max_episodes or run.steps == options.total_timesteps

        if is_check_due or (is_finished and (options.check_every or options.check_every_steps)):
            q = learner.get_q()
            lengths, fall_count = evaluate_table(q, CHECK_KEY, options.check_episodes)
            score, coverage = sum(lengths) / len(lengths), len(learner.visited_states) / (q.size // 2)
            run.check_rows.append(
                {"episode": len(run.lengths), "step": run.steps, "score": score, "coverage": coverage}
            )
            run.check_steps += sum(lengths)
            run.check_falls += fall_count
            if score >= best_score:
                best_score, best_q = score, q
            if options.passing_share:
                passing_steps = Fraction(str(options.passing_share)) * env.max_episode_steps * len(lengths)
                run.stopped = sum(lengths) >= passing_steps
        if is_finished or run.stopped:
            break
    run.q = best_q if run.check_rows and options.keep_best else learner.get_q()
    return run


def train(seed, **overrides):
    task = {name: value for name, value in overrides.items() if name not in DEFAULTS}
    options = SimpleNamespace(**DEFAULTS | overrides)
    learner, eval_task = Learner(seed, options), task | dict(options.eval_task or {})

    def evaluate_table(q, spawn_key, episode_count):
        env = Environment(make_seed_sequence(seed, spawn_key), **(eval_task if spawn_key == EVALUATION_KEY else task))
        return env.run_episodes(make_greedy_policy(q, learner.edges), episode_count)

    with np.errstate(all="ignore"):
        run = run_training(learner, Environment(seed, **task), evaluate_table)
        run.diverged = not (learner.rewards_are_finite and np.isfinite(learner.get_q()).all())
    run.observations = np.array(learner.observations)
    run.checks = {row["step" if options.check_every_steps else "episode"]: row["score"] for row in run.check_rows}
    run.evaluation, _ = evaluate_table(run.q, EVALUATION_KEY, options.eval_episodes)
    run.score = run.reached_limit = None
    run.solved = False if options.eval_episodes else None
    if options.eval_episodes and not run.diverged:
        max_episode_steps = eval_task.get("max_episode_steps", 500)
        run.score = sum(run.evaluation) / options.eval_episodes
        run.reached_limit = run.evaluation.count(max_episode_steps) / options.eval_episodes
        run.solved = run.score >= Fraction(95, 100) * max_episode_steps
    return run
