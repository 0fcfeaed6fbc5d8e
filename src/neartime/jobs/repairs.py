"""Which earlier tasks must run again, because the outputs that they left are gone."""

from neartime.jobs.outlet import Outlet
from neartime.jobs.records import Attempt, Links, Repair, StageRun
from neartime.model.work import Input


def find_repair(attempt: Attempt, started: bool, outlet: Outlet) -> Repair | None:
    """The repair that a lost attempt must wait for, if any of its inputs has to be made again."""
    links = links_of(attempt.run)
    # Every task of the stage reads the gathered outputs, so one repair serves them all. A task
    # that never started was turned away for a missing node, which shows in the few sums.
    if links.repair is None and (started or _is_gone(links.gathered, outlet)):
        gone = [
            (parent, index)
            for parent in links.after
            for index in links_of(parent).outputs
            if _has_lost(links_of(parent), index, outlet)
        ]
        links.repair = Repair(attempt.run, gone) if gone else None
    if links.repair is not None:
        return links.repair
    leader = links.follows
    if leader is not None and _has_lost(links_of(leader), attempt.index, outlet):
        return Repair(attempt.run, [(leader, attempt.index)])
    return None


def links_of(stage: StageRun) -> Links:
    assert stage.links is not None
    return stage.links


def _has_lost(links: Links, index: int, outlet: Outlet) -> bool:
    return index in links.gone or _is_gone(links.outputs.get(index, ()), outlet)


def _is_gone(outputs: tuple[Input, ...], outlet: Outlet) -> bool:
    return any(output.holders and not outlet.is_held(output) for output in outputs)
