import dataclasses
import math
import pickle

import numpy as np
import pytest

import fastcart as fc
from fastcart.config.core import OPTIONS, get_batch_key
from fastcart.config.request import resolve_config

pytestmark = pytest.mark.filterwarnings("error")

INVALID_OPTIONS = [
    ({"alpha": 1.5}, "alpha must lie between 0 and 1, but is 1.5"),
    ({"gamma": -0.1}, "gamma must lie between 0 and 1, but is -0.1"),
    ({"gamma": True}, "gamma must be a finite number, but is True"),
    ({"gamma": "0,99"}, "gamma must be one value with no commas .* but is '0,99'"),
    ({"gamma": "-" * 100_000 + "1"}, "gamma must be a finite number"),
    ({"max_episodes": "1,000"}, "max_episodes: '1,000' has the list item 000 with a leading zero"),
    ({"epsilon": fc.Exponential(1.5, 0.9)}, "epsilon must lie between 0 and 1, but is 1.5 in episode 0"),
    ({"epsilon": fc.Linear(1, -0.5, 10)}, "epsilon must lie between 0 and 1, but is -0.5 at its end"),
    ({"epsilon": lambda e: math.nan if e == 7 else 0}, "epsilon must .* but is nan in episode 7"),
    ({"epsilon": lambda e: None}, "epsilon must contain only numbers"),
    ({"epsilon": "1/visits"}, "epsilon must be a number, a named schedule"),
    ({"epsilon": "linaer(1, 0, 5)"}, "epsilon: unknown schedule or rule 'linaer'; did you mean 'linear'"),
    ({"epsilon": "linear(1, 0)"}, "epsilon: linear takes start, end, over"),
    ({"epsilon": "linear(1, 0, over=3, over=4)"}, "epsilon: linear takes start, end, over"),
    ({"epsilon": "exponential(0.1, 0.9, 0.5)"}, "epsilon: exponential's floor must not exceed its start"),
    ({"epsilon": fc.Harmonic(1), "epsilon_per": "step"}, "epsilon_per=step needs an exponential or a falling linear"),
    ({"epsilon": fc.Linear(0, 1, 5), "epsilon_per": "step"}, "epsilon_per=step needs"),
    ({"alpha": [0.1, 0.5]}, "alpha has 2 values.*grid="),
    ({"alpha": np.zeros((600, 2))}, "alpha must have one value per episode"),
    ({"on_fall": "skip", "trace_decay": 0.5}, "on_fall=skip needs one-step updates"),
    ({"on_limit": "skip", "algorithm": "monte-carlo"}, "on_limit=skip needs one-step updates"),
    ({"temperature": 1, "epsilon": 0.1}, "epsilon would have no effect: it needs temperature=none"),
    ({"max_episodes": None}, "training needs a budget"),
    ({"total_timesteps": 99, "alpha": lambda e: 0.1}, "alpha is an array or a function .* needs max_episodes"),
    ({"stop": fc.CheckScore()}, "needs periodic evaluations"),
    ({"check_every": 5, "check_every_steps": 50}, "both set"),
    ({"max_steps": 1000}, "did you mean 'total_timesteps'"),
    ({"step_reward": abs}, "step_reward must be a number, or an expression as text"),
    ({"agent": 1}, "unknown option 'agent'$"),
    ({"net_arch": (8,)}, "net_arch would have no effect: it needs algorithm dqn, reinforce or ppo"),
    ({"epsilon.over": 5}, r"epsilon.over is not a field of epsilon=exponential.*start, decay, floor"),
    ({"bins.4": 5}, "bins.4 is not a field"),
    ({"bins.2": 0}, "bins for pole angle must be an integer"),
    ({"eval_task.lenght": 1}, "did you mean 'length'"),
    ({"eval_task.length": 1, "eval_episodes": 0}, "needs eval_episodes above 0"),
    ({"bins": (1, 1, [-3e38, 0], 3)}, r"must have edges within \+-1e\+30"),
    ({"algorithm": "sarssa"}, "unknown algorithm 'sarssa'; did you mean 'sarsa'"),
    ({"alhpa": 0.1}, "unknown option 'alhpa'; did you mean 'alpha'"),
    ({"bins": (1, 1, 6)}, "bins must have four entries"),
    ({"bins": (1, 1, 6, 0)}, "bins for angular velocity must be an integer"),
    ({"bins": (1, 1, 6, 2.5)}, "bins for angular velocity must be an integer"),
    ({"bins": (1, 1, [0.1, 0], 3)}, "bins for pole angle must have edges in increasing order"),
    ({"bins": (1, 1, [0.1, 0.1], 3)}, "bins for pole angle must have edges in increasing order"),
    ({"bins": (1, [0, math.nan], 6, 3)}, "bins for cart velocity must be a list of finite interior edges"),
    ({"bins": (1, [-math.inf, 0], 6, 3)}, "bins for cart velocity must be a list of finite interior edges"),
    ({"bins": 200}, r"bins \(200, 200, 200, 200\) need a 25.6 GB table and the limit is 2 GB; use fewer bins"),
    ({"bounds": (2.4, math.inf, 0.5, 2)}, "bounds for cart velocity must be a finite number, but is inf"),
    ({"bounds": (2.4, -1, 0.5, 2)}, "bounds for cart velocity must lie between 0 and .* but is -1"),
    ({"bounds": (2.4, (1, -1), 0.5, 2)}, "bounds for cart velocity must run from low to high"),
    ({"bounds": (0, 1, 0.5, 2)}, "bounds for cart position must be wider than 0"),
    ({"initial_q": np.zeros((3, 2))}, r"the shape of initial_q must be \(4, 2, 8, 4, 2\)"),
    ({"initial_q": np.full((256, 2), np.inf)}, "initial_q must contain only finite numbers"),
    ({"initial_q": (1, 0)}, "initial_q must run from low to high"),
    ({"mirror": 1}, "mirror must be true or false"),
    ({"mirror": True, "bounds": (2.4, (-1, 2), 0.5, 2)}, "mirror needs bins that are symmetric.*cart velocity"),
    ({"mirror": True, "bins": (1, 1, [-0.1, 0.01, 0.1], 4)}, "mirror needs bins that are symmetric.*pole angle"),
    ({"max_episodes": 0}, "max_episodes must be an integer from 1 to 10,000,000, but is 0"),
    ({"max_episodes": 10**7 + 1}, "max_episodes must be an integer from 1 to 10,000,000"),
    ({"max_episode_steps": 10**7 + 1}, "max_episode_steps must be an integer from 1 to 10,000,000"),
    ({"eval_episodes": 10**6 + 1}, "eval_episodes must be an integer from 0 to 1,000,000"),
    ({"stop": 450}, "stop must be streak"),
    ({"stop": "streak(10, 195)"}, "stop: streak's share must be a fraction of the time limit.*, but is 195"),
    ({"tau": 0}, "tau must lie between"),
    ({"arithmetic": "fast", "theta_threshold_radians": 0.43}, "arithmetic=fast is valid within 0.42 rad"),
    ({"arithmetic": "fast", "start_range": (-0.5, 0)}, "arithmetic=fast is valid within 0.42 rad"),
    ({"visits": "every"}, "visits would have no effect: it needs algorithm monte-carlo"),
    ({"visits": "first"}, "visits would have no effect"),
    ({"improve_every": 5}, "improve_every would have no effect"),
    ({"algorithm": "monte-carlo", "on_fall": "bootstrap"}, "on_fall would have no effect"),
    ({"algorithm": "monte-carlo", "trace_decay": 0.5}, "trace_decay would have no effect"),
    ({"algorithm": "double-q", "trace_decay": 0.5}, "trace_decay would have no effect"),
    ({"epsilon": 0.1, "epsilon_per": "step"}, "epsilon_per would have no effect"),
    ({"keep_best": False}, "keep_best would have no effect: it needs check_every"),
    ({"bins": (1, 1, [0], [0]), "bounds": (1, 1, 1, 1)}, "bounds would have no effect"),
]


@pytest.fixture
def _no_kernel(monkeypatch):
    monkeypatch.setattr("fastcart.training.driver.get_learner", None)  # No batch can be created.


@pytest.mark.usefixtures("_no_kernel")
@pytest.mark.parametrize(("options", "message"), INVALID_OPTIONS, ids=[message[:40] for _, message in INVALID_OPTIONS])
def test_bad_input_is_named_before_any_kernel_runs(options, message):
    with pytest.raises(ValueError, match=message):
        fc.train("classic-q", seed=0, **options)
    with pytest.raises(ValueError, match=message):
        fc.sweep("classic-q", **options)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("value", [math.nan, math.inf, np.float32("inf"), "nonsense", "", {}, 1j, b"1"], ids=repr)
def test_every_option_rejects_values_of_no_type(name, value):
    if value == {} and name in ("eval_task", "keywords"):
        value = {f"{name}_key": 1j}
    with pytest.raises(ValueError, match=name):
        fc.Config(**{name: value})


@pytest.mark.usefixtures("_no_kernel")
@pytest.mark.parametrize("seed", [-1, 2**63, np.float64(2**63), 1.5, math.nan, "3", True], ids=repr)
def test_bad_seeds(seed):
    with pytest.raises(ValueError, match="seed must be an integer from 0 to 9,223,372,036,854,775,807"):
        fc.train(seed=seed)
    with pytest.raises(ValueError, match="each of seeds must be an integer"):
        fc.sweep(seeds=[0, seed])


@pytest.mark.usefixtures("_no_kernel")
@pytest.mark.parametrize(
    ("seeds", "message"),
    [(0, "seeds must be an integer from 1"), ([], "at least one seed"), ([4, 2, 4], "but 4 is repeated")],
)
def test_no_seeds_or_repeated_ones(seeds, message):
    with pytest.raises(ValueError, match=message):
        fc.sweep(seeds=seeds)


def test_seeds_are_not_an_option():
    with pytest.raises(ValueError, match="train takes a seed, and sweep takes seeds"):
        fc.train(seeds=3)


@pytest.mark.parametrize(("preset", "message"), [("clasic-q", "did you mean 'classic-q'"), (3, "config must be")])
def test_an_unknown_preset(preset, message):
    with pytest.raises(ValueError, match=message):
        fc.train(preset)


@pytest.mark.parametrize("kind", [np.uint8, np.int64, np.float16, np.float32, np.float64])
def test_numpy_scalars_mean_what_pythons_do(kind):
    def config(one):
        return fc.Config(gamma=one, bounds=(one, 2, (-3, one), 4), max_episodes=one, bins=(one, 2, 3, 4))

    assert config(kind(1)) == config(1)
    assert config(kind(1)).id == config(1).id


def test_one_config_written_in_many_ways_has_one_id():
    configs = [
        fc.Config(bins=(3, 3, 3, 3), bounds=(1, 1, 1, 1), fall_reward=0, stop=fc.Streak(5)),
        fc.Config(bins=3, bounds=[(-1, 1)] * 4, fall_reward=-0.0, stop="streak(5, share=1)", arithmetic="fast"),
        fc.Config(bins="3,3,3,3", bounds=np.ones(4), fall_reward="0", stop="Streak(episodes=5)"),
    ]
    assert len(set(configs)) == len({config.id for config in configs}) == 1
    assert configs[0].replace(gamma=0.98).id != configs[0].id


def test_a_config_is_frozen_and_owns_its_arrays():
    alphas = np.full(600, 0.5)
    config = fc.Config(alpha=alphas)
    alphas[:] = 9
    assert np.asarray(config.alpha).tolist() == [0.5] * 600
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.gamma = 0.5
    with pytest.raises(ValueError, match="read-only"):
        config.edges[0][0] = 1


def test_a_function_is_tabulated_once_and_only_its_values_are_pickled():
    calls = []
    config = fc.Config(epsilon=lambda e: calls.append(e) or 1 / (e + 1), max_episodes=4).replace(gamma=0.5)
    assert np.asarray(pickle.loads(pickle.dumps(config)).epsilon).tolist() == [1, 1 / 2, 1 / 3, 1 / 4]
    assert calls == [0, 1, 2, 3]


def test_edges_come_from_counts_or_as_listed():
    config = fc.Config(bins=(1, [], [-0.1, 0.3], 4), bounds=(1, 1, 1, (0, 2)))
    assert [row.tolist() for row in config.edges] == [[], [], [-0.1, 0.3], [0.5, 1, 1.5]]
    assert config.shape == (1, 1, 3, 4, 2)


def test_mirror_tolerates_rounding():
    edges = np.linspace(-0.21, 0.21, 9).astype(np.float32)
    assert fc.Config(mirror=True, bins=(1, [1e-17], edges, np.arange(-0.3, 0.31, 0.1))).mirror


def test_the_arithmetic_follows_the_physics_unless_asked_for():
    wide = fc.Config().replace(theta_threshold_radians=1.0)
    assert (wide.arithmetic, wide.replace(theta_threshold_radians=0.42).arithmetic) == ("exact", "fast")
    assert fc.Config(start_range=0.5).arithmetic == "exact"
    assert fc.Config(arithmetic="exact").replace(gamma=0.5).arithmetic == "exact"


def test_a_bases_own_options_are_dropped_when_they_lose_their_use():
    base = fc.Config(on_fall="bootstrap", trace_decay=0.5)
    assert base.replace(algorithm="monte-carlo") == fc.Config(algorithm="monte-carlo")
    assert "visits" not in base.options
    with pytest.raises(ValueError, match="visits would have no effect"):
        fc.Config(visits="last")


def test_the_repr_shows_what_differs_and_names_arrays():
    assert repr(fc.Config(gamma=0.5, stop="streak(3)")) == "Config(gamma=0.5, stop=Streak(episodes=3, share=1.0))"
    assert repr(fc.Config(alpha=np.zeros(600))).startswith("Config(alpha=<600 values, ")


@pytest.mark.parametrize("spelling", ["Q-Learning", "q_learning", "Q_LEARNING"])
def test_choices_and_presets_take_any_letter_case_and_either_separator(spelling):
    assert fc.Config(algorithm=spelling) == fc.Config()
    assert fc.train("Classic_Q", seed=0, algorithm="SARSA", max_episodes=1).preset == "classic-q"


def test_total_timesteps_replaces_only_a_budget_that_the_caller_did_not_set():
    preset = fc.PRESETS["stable"]
    assert fc.Config(total_timesteps=9).max_episodes is preset.replace(total_timesteps=9).max_episodes is None
    assert fc.Config(total_timesteps=9, max_episodes=600).max_episodes == 600
    assert preset.replace(max_episodes=2000).replace(total_timesteps=9).max_episodes == 2000


def test_one_evaluation_interval_replaces_the_other():
    assert fc.Config(check_every_steps=9).replace(check_every=2) == fc.Config(check_every=2)


def test_a_dotted_name_sets_one_field():
    overrides = {"epsilon.start": 0.005, "epsilon.floor": 0, "bins.2": "3", "eval_task.length": 1}
    expected = fc.Config(epsilon=fc.Exponential(0.005, 0.995, 0), bins=(4, 2, 3, 4), eval_task="dict(length=1)")
    assert fc.Config().replace(**overrides) == expected
    assert (expected.length, expected.eval_config.length) == (0.5, 1)


def test_initial_q_takes_an_agent_or_its_file_if_the_edges_match(tmp_path):
    agent = fc.train("classic-q", seed=0, max_episodes=20).agent
    agent.save(tmp_path / "agent.npz")
    for value in (agent, tmp_path / "agent.npz", str(tmp_path / "agent.npz")):
        assert fc.Config(initial_q=value) == fc.Config(initial_q=agent.q)
        with pytest.raises(ValueError, match="other edges for pole angle"):
            fc.Config(initial_q=value, bounds=(2.4, 2, 0.3, 2))


def test_an_option_is_in_the_batch_key_unless_it_declares_another_scope():
    def get_key(**options):
        return get_batch_key(fc.Config(**options))

    assert get_key() == get_key(gamma=0.5, length=1, bins=3, step_reward=2, stop="streak(3)")
    assert get_key(step_reward="1 - 2 * x") == get_key(step_reward="-3 - 0.5 * x") != get_key(step_reward="1 + 2 * x")
    variants = [{}, {"mirror": True}, {"trace_decay": 0}, {"alpha": "1/visits"}, {"arithmetic": "exact"}]
    assert len({get_key(**options) for options in variants}) == len(variants)


def test_help_lists_every_option():
    assert [name for name in OPTIONS if f" {name}: " not in fc.Config.__doc__] == []


def test_tau_with_dqn_says_that_it_is_the_physics(caplog):
    resolve_config("dqn", {"tau": 0.01, "target_tau": 0.5})
    resolve_config("stable", {"tau": 0.01})
    assert not caplog.records
    resolve_config("dqn", {"tau": 0.005})
    assert "is target_tau" in caplog.text
