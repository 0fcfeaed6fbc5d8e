"""Policies travel to the scheduler as text, a user's own with the source of its file."""

import re
import tempfile
from pathlib import Path
from typing import Final

from msgspec import Struct

from neartime.core.policy import PolicyFactory
from neartime.policies.registry import load_policy

_OWN_FILE: Final = re.compile(r"(.*?\.py)(:.*)?", re.DOTALL)


class PolicyText(Struct, frozen=True):
    text: str
    source: bytes = b""

    @classmethod
    def read(cls, text: str) -> "PolicyText":
        """Raises `InputError` if it names no policy."""
        load_policy(text)
        text = text.strip()
        own = _OWN_FILE.fullmatch(text)
        return cls(text, Path(own[1]).expanduser().read_bytes() if own else b"")

    def load(self) -> PolicyFactory:
        own = _OWN_FILE.fullmatch(self.text)
        if own is None or (Path(own[1]).is_file() and Path(own[1]).read_bytes() == self.source):
            return load_policy(self.text)
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, Path(own[1]).name)
            copy.write_bytes(self.source)
            return load_policy(f"{copy}{own[2] or ''}")
