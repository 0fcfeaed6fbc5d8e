"""From a policy's name, as users write it, to something that makes the policy."""

from importlib import import_module
from typing import Final

from neartime.core.policy import PolicyFactory
from neartime.model.errors import InputError, suggest

DEFAULT_POLICY: Final = "neartime"

BUILT_IN: Final = {
    "neartime": "default.policy:Neartime",
    "fifo": "fifo:Fifo",
}


def load_policy(text: str) -> PolicyFactory:
    if text not in BUILT_IN:
        raise InputError(f"unknown policy {text!r}. {suggest(text, BUILT_IN)}")
    module, _, name = BUILT_IN[text].partition(":")
    factory: PolicyFactory = getattr(import_module(f"neartime.policies.{module}"), name)
    return factory
