"""A script that outlives a killed node just long enough to end its tasks and remove its folders.

Its arguments are its parent's id, the tag of the tasks and a module search path. It reads records
that end in NUL: `+` or `-` and a session leader's id, or `/` or `!` and a folder that has come or
gone. It starts with every cluster, so it imports next to nothing until it is needed.
"""

import os
import sys
import time

_NAP_SECONDS = 0.02  # lets records gather, so that short tasks don't each cost a wake-up


def watch(parent: int) -> tuple[set[int], set[bytes]]:
    """Returns the leaders and folders that are left when the parent is gone."""
    leaders: set[int] = set()
    folders: set[bytes] = set()
    unread = b""
    while chunk := _read(parent):
        *records, unread = (unread + chunk).split(b"\0")
        for record in records:
            if record.startswith(b"+"):
                leaders.add(int(record[1:]))
            elif record.startswith(b"-"):
                leaders.discard(int(record[1:]))
            elif record.startswith(b"/"):
                folders.add(record[1:])
            else:
                folders.discard(record[1:])
        time.sleep(_NAP_SECONDS)
    return leaders, folders


def _read(parent: int) -> bytes:
    if sys.platform != "win32":
        from select import select

        # A fork of the parent may hold the pipe open after the parent has died.
        while not select([0], [], [], 0.5)[0]:
            if os.getppid() != parent:
                return b""
    return os.read(0, 1 << 16)


def main() -> None:
    parent, tag, *search_path = sys.argv[1:]
    leaders, folders = watch(int(parent))

    sys.path += search_path
    from shutil import rmtree

    from neartime.live.processes.family import end

    end(leaders, tag)
    for folder in folders:
        rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
