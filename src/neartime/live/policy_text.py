"""Policies travel to the scheduler as text, a user's own with the source of its file."""

import tempfile
from pathlib import Path

from msgspec import Struct

from neartime.core.policy import PolicyFactory
from neartime.policies.registry import load_policy, policy_file


class PolicyText(Struct, frozen=True):
    text: str
    source: bytes = b""

    @classmethod
    def read(cls, text: str) -> "PolicyText":
        """Raises `InputError` if it names no policy."""
        load_policy(text)
        own = policy_file(text)
        return cls(text.strip(), own[0].read_bytes() if own else b"")

    def load(self) -> PolicyFactory:
        own = policy_file(self.text)
        if own is None:
            return load_policy(self.text)
        path, class_and_options = own
        if path.is_file() and path.read_bytes() == self.source:
            return load_policy(self.text)
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, path.name)
            copy.write_bytes(self.source)
            return load_policy(f"{copy}:{class_and_options}")
