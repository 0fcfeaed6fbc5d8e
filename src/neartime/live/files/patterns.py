"""Patterns of file names: the shell's `*`, `?`, `[a-z]` and `**`, and named wildcards."""

import os
import re
from collections.abc import Iterator

from neartime.model.errors import InputError

WILDCARD = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)\}")
_MAGIC = re.compile(rf"{WILDCARD.pattern}|\*+|\?|\[[!^]?+[^/][^\]/]*\]")


class Pattern:
    """Matches names with forward slashes. A wildcard never matches a slash or a leading dot."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.root = "/" if text.startswith("/") else ""
        self.parts = [part for part in text.split("/") if part not in ("", ".")]
        if self.parts[-1:] == ["**"]:
            self.parts.append("*")
        self.wildcards = tuple(dict.fromkeys(WILDCARD.findall(text)))
        named: set[str] = set()
        try:
            whole = "".join(_expression(part, named) for part in self.parts)
            self._whole = re.compile(self.root + whole.removesuffix("/"), re.DOTALL)
            self._each = [re.compile(_expression(part, set()), re.DOTALL) for part in self.parts]
        except re.error as error:
            raise InputError(f"{text!r} is not a pattern of file names: {error.msg}") from None

    @property
    def is_plain(self) -> bool:
        """Whether it spells out one name."""
        return not _MAGIC.search(self.text)

    @property
    def prefix(self) -> str:
        """How every name that matches begins."""
        path = self.root + "/".join(self.parts)
        return path[: magic.start()] if (magic := _MAGIC.search(path)) else path

    def match(self, name: str) -> dict[str, str] | None:
        """The values of the named wildcards, if the name matches."""
        match = self._whole.fullmatch(name)
        return match.groupdict() if match else None

    def walk(self, folder: str) -> Iterator[str]:
        """Names that match and may exist, in no order. Only folders that could match are read."""
        if self.parts:
            yield from filter(self._whole.fullmatch, self._walk(folder, self.root, 0))

    def _walk(self, folder: str, prefix: str, depth: int) -> Iterator[str]:
        if depth == len(self.parts):
            yield prefix.removesuffix("/")
            return
        part = self.parts[depth]
        if not _MAGIC.search(part):
            yield from self._walk(folder, f"{prefix}{part}/", depth + 1)
            return
        if part == "**":
            yield from self._walk(folder, prefix, depth + 1)
        for entry in _entries(f"{'' if self.root else folder}/{prefix}"):
            path = f"{prefix}{entry.name}/"
            if part != "**":
                if self._each[depth].fullmatch(f"{entry.name}/"):
                    yield from self._walk(folder, path, depth + 1)
            elif entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                yield from self._walk(folder, path, depth)


def escape(name: str) -> str:
    """A pattern that matches only this name."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", name)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        # Passing over it would silently leave out its files.
        raise InputError(f"can't list the folder {folder!r}: {error.strerror}") from None


def _expression(part: str, named: set[str]) -> str:
    """The regular expression for one part of a path and the slash behind it."""
    if part == "**":
        return r"(?:(?!\.)[^/]+/)*"
    pieces = [r"(?!\.)"] if _MAGIC.match(part) else []
    position = 0
    for magic in _MAGIC.finditer(part):
        pieces.append(re.escape(part[position : magic.start()]))
        position = magic.end()
        if name := magic[1]:
            pieces.append(f"(?P={name})" if name in named else f"(?P<{name}>[^/]+)")
            named.add(name)
        elif magic[0].startswith("["):
            members = magic[0][1:-1]
            opening = "(?!/)[^" if members[0] in "!^" else "(?!/)["
            members = members[1:] if members[0] in "!^" else members
            pieces.append(opening + re.escape(members).replace(r"\-", "-") + "]")
        else:
            pieces.append("[^/]" if magic[0] == "?" else "[^/]*")
    return "".join([*pieces, re.escape(part[position:]), "/"])
