"""What the nodes hold between them."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from neartime.live.files.folder import stays_inside
from neartime.live.files.node import Caller, NodeFiles, ask
from neartime.live.files.refs import FileError, FileRef, Stamp
from neartime.model.errors import InputError

# Replicas this large that match in size and to the nanosecond in modification time are taken to
# agree, as rsync takes them; reading them all would hold up every job. All others are compared.
_TRUSTED_FROM_BYTES = 64 << 20
_NODES_AT_ONCE = 32


def find_files(
    caller: Caller, nodes: Iterable[str], patterns: list[str], names: list[str]
) -> dict[str, FileRef]:
    """The files in those nodes' data folders that match a pattern or have one of the names.

    They come in name order. Raises `InputError` if two nodes disagree about one.
    """
    for name in (*patterns, *names):
        if not stays_inside(name):
            raise InputError(
                f"{name!r} leads outside the nodes' data folders;"
                " expected a name relative to them, with no '..'"
            )
    nodes = sorted(nodes)
    holders: defaultdict[str, dict[str, Stamp]] = defaultdict(dict)
    try:
        with ThreadPoolExecutor(_NODES_AT_ONCE) as pool:
            listings = pool.map(lambda n: ask(caller, n, NodeFiles.listing, patterns, names), nodes)
            for node, listing in zip(nodes, listings, strict=True):
                for name, stamp in listing.items():
                    holders[name][node] = stamp
            _check_agreement(caller, holders, pool)
    except FileError as error:
        raise InputError(str(error)) from None
    return {name: FileRef(name, holders[name]) for name in sorted(holders)}


def _check_agreement(
    caller: Caller, holders: dict[str, dict[str, Stamp]], pool: ThreadPoolExecutor
) -> None:
    doubtful: defaultdict[str, list[str]] = defaultdict(list)  # by node
    for name, stamps in holders.items():
        (first, stamp), *others = stamps.items()
        for node, other in others:
            if other.size != stamp.size:
                sizes = f"it has {stamp.size} bytes on one and {other.size} on the other"
                raise _disagreement(name, first, node, sizes)
        same_time = all(other.modified == stamp.modified for _, other in others)
        if others and not (same_time and stamp.size >= _TRUSTED_FROM_BYTES):
            for node in stamps:
                doubtful[node].append(name)

    seen: dict[str, tuple[str, bytes]] = {}
    answers = pool.map(lambda node: ask(caller, node, NodeFiles.digests, doubtful[node]), doubtful)
    for (node, names), digests in zip(doubtful.items(), answers, strict=True):
        for name, digest in zip(names, digests, strict=True):
            first, expected = seen.setdefault(name, (node, digest))
            if digest != expected:
                raise _disagreement(name, first, node, "the contents differ")


def _disagreement(name: str, first: str, second: str, how: str) -> InputError:
    return InputError(
        f"{first} and {second} disagree about {name!r}: {how}. Remove or replace the wrong one."
    )
