"""Reaching a Dask scheduler, and putting the plugin on it."""

import pickle
from typing import Final

from distributed import Security
from distributed.comm.core import Comm, connect
from distributed.core import send_recv
from msgspec import msgpack

from neartime import __version__
from neartime.live import dask_private
from neartime.live.link import JOIN_OP, PLUGIN_NAME
from neartime.live.messages import Join
from neartime.live.scheduler.plugin import NeartimePlugin
from neartime.model.errors import InputError

CONNECT_SECONDS: Final = 10.0


async def knock(address: str, security: Security | None, join: Join) -> Comm:
    """A connection on which the scheduler will answer the request to join."""
    inside = address.startswith("inproc://")
    try:
        arguments = {} if inside else (security or Security()).get_connection_args("client")
        comm: Comm = await connect(address, timeout=CONNECT_SECONDS, **arguments)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error.__cause__ or "") or error
        raise InputError(f"no Dask scheduler can be reached at {address!r}: {cause}") from None
    try:
        versions = await send_recv(comm, op="versions")
        dask_private.check_version("it", versions["packages"]["distributed"])
        await send_recv(
            comm, op="register_scheduler_plugin", plugin=pickle.dumps(NeartimePlugin()),
            name=PLUGIN_NAME, idempotent=True,
        )  # fmt: skip
    except Exception as error:
        comm.abort()
        if isinstance(error, ImportError):
            raise InputError(
                f"the Dask scheduler at {address} can't import Neartime ({error}); install it there"
            ) from None
        raise InputError(f"the Dask scheduler at {address} can't be steered: {error}") from None
    request = {"join": msgpack.encode(join), "version": __version__}
    await comm.write({"op": JOIN_OP, "reply": False, **request})
    return comm
