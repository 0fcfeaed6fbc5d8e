"""Who may use a service. Only hashes are stored, apart from the owner's token in its own file."""

import hashlib
import hmac
import math
import re
import secrets
from pathlib import Path
from typing import Final, Literal, NamedTuple

from neartime.model.errors import InputError, suggest
from neartime.store.database import Database
from neartime.store.disk import write_private

OWNER: Final = "owner"
VIEWER: Final = "dashboard"
_TOKEN: Final = re.compile(rb"nt_[\w-]{43}")
_NAME: Final = re.compile(r"\w[\w.@-]{0,63}")


class User(NamedTuple):
    name: str
    role: Literal["owner", "colleague", "viewer"]
    share: float


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def establish(self) -> str:
        """Make the owner's token, unless its file holds one that nobody else could read.

        Returns a token that can only look, for the dashboard's link: links end up in histories.
        """
        with self._database.guarded():
            token = _owners_token(self._database.folder.token)
        viewer = "nt_view_" + hmac.new(token.encode(), b"dashboard", "sha256").hexdigest()[:32]
        self._database.change(
            "REPLACE INTO tokens VALUES (?, ?, 'owner', 1), (?, ?, 'viewer', 1)",
            (OWNER, _hash(token), VIEWER, _hash(viewer)),
        ).result()
        return viewer

    def add(self, name: str, share: float) -> str:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{name!r} can't name a token; expected up to 64 letters, digits, .@-_"
            )
        if not (math.isfinite(share) and 0.001 <= share <= 1000):
            raise InputError(f"--share: expected a number from 0.001 to 1000, but found {share}")
        if name in (OWNER, VIEWER):
            raise InputError(f"{name!r} names one of the service's own tokens; choose another name")
        token = _new_token()
        insert = "INSERT OR IGNORE INTO tokens VALUES (?, ?, 'colleague', ?)"
        if not self._database.change(insert, (name, _hash(token), share)).result():
            raise InputError(f"{name!r} has a token already; remove it first to make a new one")
        return token

    def remove(self, name: str) -> None:
        delete = "DELETE FROM tokens WHERE name = ? AND role = 'colleague'"
        if not _NAME.fullmatch(name) or not self._database.change(delete, [name]).result():
            known = [user.name for user in self.colleagues()]
            raise InputError(f"no colleague has a token named {name!r}. {suggest(name, known)}")

    def colleagues(self) -> list[User]:
        query = "SELECT name, role, share FROM tokens WHERE role = 'colleague' ORDER BY name"
        return [User(*row) for row in self._database.read(query)]

    def user(self, token: str) -> User | None:
        query = "SELECT name, role, share FROM tokens WHERE hash = ?"
        return next((User(*row) for row in self._database.read(query, [_hash(token)])), None)


def _owners_token(path: Path) -> str:
    is_private = path.exists() and not path.stat().st_mode & 0o077
    if not is_private or not _TOKEN.fullmatch(path.read_bytes().strip()):
        write_private(path, f"{_new_token()}\n".encode())
    return path.read_text().strip()


def _new_token() -> str:
    return f"nt_{secrets.token_urlsafe(32)}"


def _hash(token: str) -> str:
    # A token is 256 random bits, so there is nothing to guess, and no need for a slow hash.
    return hashlib.sha256(token.encode()).hexdigest()
