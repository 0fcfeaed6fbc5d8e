"""A Dask cluster inside this process. It opens no socket, so no other user or host can reach it."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Final

import dask
from dask.system import CPU_COUNT
from msgspec.structs import replace

from neartime.live import dask_private
from neartime.live.processes.launcher import guarded_folder
from neartime.model.errors import InputError
from neartime.model.limits import MAX_REHEARSAL_NODES, MAX_SLOTS_PER_NODE
from neartime.model.topology import Node, Topology

LOCAL_NODE: Final = "local"

# Tasks run in child processes, so what Dask measures of its own threads would only cost time.
_SETTINGS: Final = {
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.limit": "1000h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.preload": [],
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.http.routes": [],
    "distributed.worker.lifetime.duration": None,
    "distributed.worker.preload": [],
    "distributed.worker.profile.enabled": False,
    "distributed.comm.require-encryption": False,
}


def embedded_topology(topology: Topology, slots: int | None) -> Topology:
    """The nodes to start here: the declared ones of a rehearsal, or else one for this machine."""
    if topology.nodes and not topology.rehearsal:
        raise InputError(
            "the cluster file declares nodes that are not on this machine; give the address of"
            " their Dask scheduler with --dask, or set `rehearsal = true` under [nodes]"
        )
    if len(topology.nodes) > MAX_REHEARSAL_NODES:
        raise InputError(
            f"a rehearsal of {len(topology.nodes):,} nodes is past the limit of"
            f" {MAX_REHEARSAL_NODES:,}; `neartime simulate` takes larger clusters"
        )
    if slots is not None and not (isinstance(slots, int) and 1 <= slots <= MAX_SLOTS_PER_NODE):
        raise InputError(f"slots={slots!r}: expected 1 to {MAX_SLOTS_PER_NODE}")
    if topology.nodes:
        nodes = [replace(node, slots=slots or node.slots or 1) for node in topology.nodes]
    else:
        data = topology.data and topology.data.replace("{node}", LOCAL_NODE)
        nodes = [Node(LOCAL_NODE, slots=slots or topology.slots or CPU_COUNT, data=data)]
    return replace(topology, nodes=tuple(nodes))


@asynccontextmanager
async def embedded_cluster(topology: Topology) -> AsyncIterator[str]:
    """Yields the scheduler's address."""
    dask_private.keep_inproc_offline()
    async with AsyncExitStack() as stack:
        stack.callback(_quieten())
        folder = str(stack.enter_context(guarded_folder("neartime-")))
        with dask.config.set({**_SETTINGS, "temporary-directory": folder}):
            scheduler = dask_private.PortlessScheduler(protocol="inproc", dashboard=False)
            await stack.enter_async_context(scheduler)
            for node in topology.nodes:
                worker = dask_private.PortlessWorker(
                    scheduler.address, name=node.name, nthreads=node.slots, memory_limit=0,
                    protocol="inproc", dashboard=False, heartbeat_interval="1h",
                )  # fmt: skip
                await stack.enter_async_context(worker)
        yield scheduler.address


def _quieten() -> Callable[[], None]:
    """Dask narrates each start and close on standard error. Returns the undoing."""
    logger = logging.getLogger("distributed")
    level = logger.level
    if level == logging.INFO:
        logger.setLevel(logging.ERROR)
    return lambda: logger.setLevel(level)
