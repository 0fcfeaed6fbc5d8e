"""What the core asks of whoever runs the work."""

from mypy_extensions import mypyc_attr

from neartime.core.state import Task


@mypyc_attr(allow_interpreted_subclasses=True)
class Driver:
    """Carries out decisions. No method may call back into the core: queue that for later."""

    def start(self, task: Task) -> None:
        """Run it on `task.worker`, and in time report its end to `Core.finish`."""
        raise NotImplementedError

    def pause(self, task: Task) -> None:
        raise NotImplementedError

    def resume(self, task: Task) -> None:
        raise NotImplementedError

    def stop(self, task: Task) -> None:
        """End a running or paused task. It keeps its room until `Core.finish` is told."""
        raise NotImplementedError

    def record(self, task: Task, outcome: int, start: float, end: float, fetch: float) -> None:
        """An unbroken stretch on a slot of `task.worker` is over: one row of the runs table."""
        raise NotImplementedError

    def ended(self, task: Task, outcome: int, cause: str) -> None:
        """Called once for every task submitted. With no `task.worker`, it never started."""
        raise NotImplementedError
