"""Tasks for live tests, in a module that task processes can import quickly."""

import os
import subprocess
import time


def hold(folder, name="task"):
    """Leave this process's id in `name`, count in `name.count`, and return once `go` exists."""
    (folder / f"{name}.new").write_text(str(os.getpid()))
    (folder / f"{name}.new").rename(folder / str(name))
    with (folder / f"{name}.count").open("ab", buffering=0) as count:
        while not (folder / "go").exists():
            count.write(b".")
            time.sleep(0.005)
    return os.getpid()


def hold_with_strays(folder, name):
    """As `hold`, beside a child in a session of its own that ignores SIGTERM and SIGHUP."""
    script = f"trap '' TERM HUP; echo $$ > {name}.stray; exec sleep 600"
    subprocess.Popen(["sh", "-c", script], cwd=folder, start_new_session=True)
    return hold(folder, name)


def node_name(*_):
    return os.environ["NEARTIME_NODE"]


def data_folder(station):
    return station.node.data
