"""Neartime runs jobs near their data and on time."""

from importlib import import_module

__version__ = "0.1.0"

# Loaded on first use: Dask and SciPy take most of a second, and task processes need neither.
_HOMES = {
    "Cluster": "neartime.api.cluster",
    "Command": "neartime.api.commands",
    "CommandError": "neartime.api.commands",
    "File": "neartime.api.inputs",
    "Job": "neartime.api.jobs",
    "TaskError": "neartime.api.tasks",
    "InputError": "neartime.model.errors",
    "Policy": "neartime.core.policy",
    "Stage": "neartime.planning.budget",
    "connect": "neartime.service.client",
    "attach": "neartime.api.attach",
    "detach": "neartime.api.attach",
    "target": "neartime.api.attach",
    "plan_budget": "neartime.planning.budget",
    "plan_capacity": "neartime.api.capacity",
    "plan_size": "neartime.simulation.sizing",
    "simulate": "neartime.simulation.sweep",
}

__all__ = [
    "Cluster",
    "Command",
    "CommandError",
    "File",
    "InputError",
    "Job",
    "Policy",
    "Stage",
    "TaskError",
    "attach",
    "connect",
    "detach",
    "plan_budget",
    "plan_capacity",
    "plan_size",
    "simulate",
    "target",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from neartime.api.attach import attach, detach, target
    from neartime.api.capacity import plan_capacity
    from neartime.api.cluster import Cluster
    from neartime.api.commands import Command, CommandError
    from neartime.api.inputs import File
    from neartime.api.jobs import Job
    from neartime.api.tasks import TaskError
    from neartime.core.policy import Policy
    from neartime.model.errors import InputError
    from neartime.planning.budget import Stage, plan_budget
    from neartime.service.client import connect
    from neartime.simulation.sizing import plan_size
    from neartime.simulation.sweep import simulate


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'neartime' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
