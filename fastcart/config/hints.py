"""Errors for unknown option names, with hints for the names that scripts and tutorials use."""

from collections.abc import Iterable

from fastcart.utils import validation

# An option, and the other names for it.
_SYNONYMS = {
    "alpha": ("lr", "step_size"),
    "learning_rate": ("lr", "step_size"),
    "gamma": ("discount", "discount_factor"),
    "trace_decay": ("lambda", "lam"),
    "gae_lambda": ("lambda", "lam"),
    "max_episodes": ("episodes", "n_episodes", "num_episodes"),
    "total_timesteps": ("max_steps", "steps", "timesteps", "max_timesteps", "total_steps", "num_steps"),
    "net_arch": ("hidden_sizes", "hidden_size", "hidden_layers", "layers"),
}
# For an option that a config does not use: the one with that role in another family.
COUNTERPARTS = {
    "alpha": "learning_rate",
    "learning_rate": "alpha",
    "epsilon": "exploration_final_eps",
    "trace_decay": "gae_lambda",
    "gae_lambda": "trace_decay",
}
_EPSILON_FIELDS = ("epsilon_decay", "epsilon_min", "min_epsilon", "decay")


def make_unknown_option_error(kind: str, name: str, known_names: Iterable[str]) -> ValueError:
    """Return the error for an unknown name. It suggests only `known_names`, which may be spelled as flags."""
    known = {_normalize_name(known_name): known_name for known_name in known_names}
    typed = _normalize_name(str(name))
    for option, synonyms in _SYNONYMS.items():
        if typed in synonyms and option in known:
            return ValueError(f"unknown {kind} {name!r}; did you mean {known[option]!r}?")
    if typed in _EPSILON_FIELDS and "epsilon" in known:
        return ValueError(f"unknown {kind} {name!r}; give {known['epsilon']} as 'exponential(1, 0.995, floor=0.01)'")
    if typed == "preset" and "algorithm" in known:
        return ValueError(f"unknown {kind} {name!r}; name the preset as the first argument")
    return validation.make_unknown_name_error(kind, name, known.values())


def _normalize_name(name: str) -> str:
    return name.lstrip("-").replace("-", "_")
