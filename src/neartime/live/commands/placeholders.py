"""The braces in commands and file names. Braces that name nothing are left alone."""

import re
from collections.abc import Iterable, Mapping, Sequence

# `${name}` belongs to the shell.
PLACEHOLDER = re.compile(r"(?:(?<!\$)|(?=\{[./]*\}))\{([A-Za-z_][A-Za-z0-9_]*|\.|/|/\.|)\}")
INPUT_FORMS = ("", ".", "/", "/.")
_EXTENSION = re.compile(r"\.[^/.]*\Z")

# A placeholder may stand for several files.
Values = Mapping[str, Sequence[str]]


def input_forms(path: str) -> dict[str, Sequence[str]]:
    """`{}`, `{.}`, `{/}` and `{/.}`, as in GNU parallel."""
    name = path.rpartition("/")[2]
    forms = (path, _EXTENSION.sub("", path), name, _EXTENSION.sub("", name))
    return {key: (form,) for key, form in zip(INPUT_FORMS, forms, strict=True)}


def names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in PLACEHOLDER.findall(text)}


def fill(text: str, values: Values) -> str:
    """One pass, so that braces within a value are never read as a placeholder."""
    return PLACEHOLDER.sub(lambda found: " ".join(values.get(found[1], (found[0],))), text)


def fill_arguments(words: Sequence[str], values: Values) -> list[str]:
    """A placeholder that is a whole argument becomes one argument for each of its files."""
    arguments: list[str] = []
    for word in words:
        if "{" not in word:
            arguments.append(word)
        elif (whole := PLACEHOLDER.fullmatch(word)) and whole[1] in values:
            arguments += values[whole[1]]
        else:
            arguments.append(fill(word, values))
    return arguments
