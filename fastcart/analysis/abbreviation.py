"""Shortens the names of configs to the width of a terminal's column or of a legend."""

import itertools
import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from fastcart.analysis.names import SIGNIFICANT_DIGITS, ConfigName, format_compact_value
from fastcart.config.core import get_option, uses_option

ELLIPSIS = "..."
WORD = re.compile(r"[\s_/(]*[^\s_/(]+[\s_/(]*|[\s_/(]+")  # with the separators around it
OPTION_WORD = re.compile(r"[^._]*[._=]")


class ShortNames(NamedTuple):
    """The result of `shorten_names`."""

    texts: list[str]
    heading: str = ""  # if the texts are comma-separated values, the option to which each belongs
    abbreviated: Sequence[ConfigName] = ()  # the names of which a text shows only some words


class _Token(NamedTuple):
    """A substring of a name, which an abbreviation keeps or omits as a whole."""

    part: str  # "source:", "name:", or the option of a setting
    position: int  # negative in an option's name
    text: str


def shorten_names(names: Sequence[ConfigName], max_width: int) -> ShortNames:
    """Return distinct texts of at most `max_width` terminal cells.

    If the names do not fit, the options' names move to a heading. If they still do not, each long name is replaced by
    its row's index and the words that distinguish it from the others.
    """
    texts = list(map(str, names))
    if max(map(cell_len, texts), default=0) <= max_width:
        return ShortNames(texts)
    values = _list_values(names)
    if len(set(values.texts)) == len(names) and max(map(cell_len, values.texts + values.heading.split())) <= max_width:
        return values
    all_tokens, abbreviated = list(map(_split_name, names)), []
    token_sets = list(map(set, all_tokens))
    for index, name in enumerate(names):
        if cell_len(texts[index]) > max_width:
            prefix = f"#{name.config_index} "
            other_names = token_sets[:index] + token_sets[index + 1 :]
            texts[index] = prefix + _abbreviate_name(all_tokens[index], other_names, max_width - len(prefix))
            abbreviated.append(name)
    return ShortNames(texts, abbreviated=abbreviated)


def _list_values(names: Sequence[ConfigName]) -> ShortNames:
    """Return for each name one value for each entry of the heading."""
    options = dict.fromkeys(option for name in names for option, _ in name.settings)
    columns = [(option, [_format_option_value(name, option) for name in names]) for option in options]
    if any(name.source or name.name not in ("", name.shared_name) for name in names):
        columns.insert(0, ("config", list(map(_format_base_name, names))))
    rows = zip(*(cells for _, cells in columns), strict=True)
    return ShortNames(list(map(", ".join, rows)), ", ".join(title for title, _ in columns))


def _format_base_name(name: ConfigName) -> str:
    """Return the name without its settings. It is never empty."""
    text = str(name._replace(settings=()))
    return text or name.shared_name or (name.config.algorithm if name.config else "unnamed")


def _format_option_value(name: ConfigName, option: str) -> str:
    """Return the value in the name, or else the one that the config has from its preset or by default."""
    if (text := dict(name.settings).get(option)) is not None:
        return text
    if name.config is None or not uses_option(name.config, option):
        return "unused"
    return format_compact_value(get_option(name.config, option), SIGNIFICANT_DIGITS[-1])


def _split_name(name: ConfigName) -> list[_Token]:
    texts = [("source:", f"{name.source}:" if name.source else ""), ("name:", name.name), *name.settings]
    tokens: list[_Token] = []
    for part, text in texts:
        if not part.endswith(":"):
            words = OPTION_WORD.findall(f"{part}=")
            tokens += (_Token(part, position, word) for position, word in enumerate(words, -len(words)))
        tokens += (_Token(part, position, word) for position, word in enumerate(WORD.findall(text)))
    return tokens


def _join_tokens(tokens: Sequence[_Token], kept: Container[_Token]) -> str:
    """Join the kept tokens. An ellipsis replaces the others, unless their whole part is omitted."""
    texts = []
    for _, group in itertools.groupby(tokens, lambda token: token.part):
        part = [(token in kept, token.text) for token in group]
        if any(is_kept for is_kept, _ in part):
            texts.append("".join(text if is_kept else "\0" for is_kept, text in part))
    return re.sub(r",? ?\0( ?\0)*", ELLIPSIS, " ".join(texts))


def _abbreviate_name(tokens: list[_Token], other_names: list[set[_Token]], max_width: int) -> str:
    """Keep the words that distinguish a name from the most other names, then whole parts, then leading words."""
    kept: set[_Token] = set()

    def keep_if_fitting(*candidates: _Token) -> bool:
        if fits := cell_len(_join_tokens(tokens, kept.union(candidates))) <= max_width:
            kept.update(candidates)
        return fits

    words = [token for token in tokens if token.position >= 0]
    while words and other_names:
        word = min(words, key=lambda token: sum(token in other for other in other_names))
        words.remove(word)
        matches = [other for other in other_names if word in other]
        if len(matches) == len(other_names):
            break
        option_suffix = [token for token in tokens if (token.part, token.position) == (word.part, -1)]
        if keep_if_fitting(word, *option_suffix) or keep_if_fitting(word):
            other_names = matches
    # The parts of which a word is kept are completed first.
    parts = dict.fromkeys(token.part for token in sorted(tokens, key=lambda token: token not in kept))
    for part in parts:
        keep_if_fitting(*(token for token in tokens if token.part == part))
    for token in tokens:
        if token.part == "name:" and not keep_if_fitting(token):
            break
    if any(token.part != "source:" for token in kept) or (kept and not other_names):
        return _join_tokens(tokens, kept)
    return _elide_middle(_join_tokens(tokens, tokens), max_width)


def _elide_middle(text: str, max_width: int) -> str:
    head_width = max(0, max_width - len(ELLIPSIS)) // 2
    tail = set_cell_size(text[::-1], max(0, max_width - len(ELLIPSIS) - head_width))[::-1]
    return set_cell_size(text, head_width).rstrip() + ELLIPSIS + tail.lstrip()
