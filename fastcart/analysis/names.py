"""Display names of configs. They are built from a label's parts, and a label is never parsed."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from fastcart.config import fields, notation
from fastcart.config.core import Config

MAX_EXACT_LENGTH = 9  # A float with a longer text is rounded.
SIGNIFICANT_DIGITS = (4, 8, 17)  # tried in order, until distinct configs have distinct names


class Label(NamedTuple):
    """The parts of a config's label."""

    name: str  # of the preset or the function, or the user's own; it may be empty
    settings: tuple[tuple[str, Any], ...]  # options and their values
    source: str = ""  # the name of the sweep, where there are several

    def split_options(self, options: Container[str]) -> Label:
        """Return the label with each of `options` replaced by its dotted fields."""
        settings: list[tuple[str, Any]] = []
        for option, value in self.settings:
            if option in options:
                settings += [(f"{option}.{field}", item) for field, item in fields.list_fields(value).items()]
            else:
                settings.append((option, value))
        return self._replace(settings=tuple(settings))


class ConfigName(NamedTuple):
    """The parts of a label that distinguish a config from the others in a table or a legend."""

    name: str
    settings: tuple[tuple[str, str], ...] = ()  # options and their formatted values
    source: str = ""
    config_index: int = 0  # the row in the Arrow table
    config: Config | None = None  # It has the values of the options that only other names show.
    shared_name: str = ""  # the name of all labels, if they have the same one

    def __str__(self) -> str:
        text = " ".join(filter(None, [self.name, *(f"{option}={text}" for option, text in self.settings)]))
        return ": ".join(filter(None, [self.source, text]))


def format_compact_value(value: Any, digits: int) -> str:
    """Format an option's value without the keywords of a schedule, and with long floats rounded to `digits`."""
    if isinstance(value, notation.CallSpec):
        return f"{value.NAME}({', '.join(format_compact_value(v, digits) for v in fields.list_fields(value).values())})"
    if isinstance(value, tuple):
        return f"[{', '.join(format_compact_value(item, digits) for item in value)}]"
    text = notation.format_value(value)
    if isinstance(value, float) and len(text) > MAX_EXACT_LENGTH:
        rounded = float(f"{value:.{digits}g}")
        return text if rounded == 1 else notation.format_value(rounded)  # A decay of 0.99999 differs from one of 1.
    return " ".join(text.split())


def format_distinct_values(values: Sequence[Any]) -> list[str]:
    """Format distinct values compactly, with enough digits to keep them distinct."""
    return [name.settings[0][1] for name in _format_labels([Label("", (("", value),)) for value in values])]


def _format_labels(labels: Sequence[Label]) -> list[ConfigName]:
    distinct_count = len({(label.name, repr(label.settings)) for label in labels})
    for digits in SIGNIFICANT_DIGITS:
        parts = [
            (label.name, tuple((option, format_compact_value(value, digits)) for option, value in label.settings))
            for label in labels
        ]
        if len(set(parts)) == distinct_count:
            break
    return [ConfigName(name, settings, config_index=index) for index, (name, settings) in enumerate(parts)]


def _narrow_to_fields(labels: Sequence[Label]) -> list[Label]:
    """Split an option into dotted fields if its values are schedules of one class that differ in one field."""
    values_by_option: dict[str, set[Any]] = {}
    for label in labels:
        for option, value in label.settings:
            values_by_option.setdefault(option, set()).add(value)
    split_options = set()
    for option, values in values_by_option.items():
        if len({type(value) for value in values}) == 1 and isinstance(next(iter(values)), notation.CallSpec):
            columns = zip(*(fields.list_fields(value).values() for value in values), strict=True)
            if sum(len(set(column)) > 1 for column in columns) == 1:
                split_options.add(option)
    return [label.split_options(split_options) for label in labels] if split_options else list(labels)


def make_config_names(
    labels: Sequence[Label], configs: Sequence[Config], show_sources: bool = False
) -> tuple[ConfigName, list[ConfigName]]:
    """Return what all labels have in common, and the rest of each. `configs` has an element for each label.

    A name starts with its source if `show_sources` is set, or if two names would otherwise be equal.
    """
    names = _format_labels(_narrow_to_fields(labels))
    distinct_count = len({(name.name, name.settings) for name in names})
    common = ConfigName("")
    if distinct_count > 1:
        shared = set(names[0].settings).intersection(*(name.settings for name in names))
        shared_name = names[0].name if len({name.name for name in names}) == 1 else ""
        common = ConfigName(shared_name, tuple(setting for setting in names[0].settings if setting in shared))
        for index, name in enumerate(names):
            settings = tuple(setting for setting in name.settings if setting not in shared)
            if settings or (name.name and not shared_name):
                names[index] = name._replace(name="" if shared_name else name.name, settings=settings)
            elif name.name:
                names[index] = name._replace(settings=())
    if show_sources or distinct_count < len(names):
        names = [name._replace(source=label.source) for name, label in zip(names, labels, strict=True)]
    return common, [
        name._replace(config=config, shared_name=common.name) for name, config in zip(names, configs, strict=True)
    ]
