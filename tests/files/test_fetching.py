import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from neartime.live.files import loan as loan_module
from neartime.live.files.loan import Loan
from neartime.live.files.node import NodeFiles
from neartime.live.files.refs import FileError, UnreachableError
from neartime.live.files.whole import Content, install
from neartime.live.work import Stopped
from tests.support.running import read_files

# A piece is a fiftieth of a second's worth, so this file takes five of them.
SLOW = {"bandwidth": (0, 1e6, 1e6, 1e6)}
BIG = os.urandom(100_000)


def read(site, ref):
    with Loan(site) as loan:
        return loan.lay_out([ref])[0].read_bytes()


def cached(nodes, node):
    return sorted(read_files(nodes.stations[node].folder / "cache").values())


def at_piece(number, action):
    """A checkpoint that acts once, when so many pieces have come."""
    calls = iter(range(1_000_000))
    return lambda: action() if next(calls) == number else None


def test_a_holder_reads_its_own_file(network):
    nodes = network({"a1/f": "x"})
    with Loan(nodes.site("a1")) as loan:
        assert loan.lay_out([nodes.find("f")["f"]]) == [nodes.data / "a1/f"]


def test_a_copy_keeps_its_time_and_mode(network):
    nodes = network({"a1/tool": "x"})
    (nodes.data / "a1/tool").chmod(0o751)
    os.utime(nodes.data / "a1/tool", (5, 5))
    with Loan(nodes.site("b1")) as loan:
        status = loan.lay_out([nodes.find("tool")["tool"]])[0].lstat()
    assert (status.st_mode, status.st_mtime, status.st_nlink) == (0o100751, 5, 1)


def test_the_nearest_holder_serves_and_another_stands_in(network):
    nodes = network({"a1/f": "xyz", "b1/f": "xyz"})
    ref = nodes.find("f")["f"]
    near, far = nodes.site("b2"), nodes.site("a2")
    nodes.down.add("a1")
    assert read(near, ref) == read(far, ref) == b"xyz"
    assert (near.bytes_by_level, far.bytes_by_level) == ([0, 3, 0, 0], [0, 0, 0, 3])


def test_a_copy_serves_its_rack(network):
    nodes = network({"a1/f": "xyz"})
    ref = nodes.find("f")["f"]
    read(nodes.site("b1"), ref)
    mate = nodes.site("b2")
    assert read(mate, ref) == b"xyz"
    assert mate.bytes_by_level == [0, 3, 0, 0]
    assert nodes.stations["b2"].copies == {"f"}


def test_tasks_on_one_node_share_one_fetch(network):
    nodes = network({"a1/f": BIG}, **SLOW)
    ref = nodes.find("f")["f"]
    sites = [nodes.site("b1") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda site: read(site, ref), sites)) == [BIG] * 6
    assert sum(site.bytes_by_level[3] for site in sites) == len(BIG)


def test_fetches_share_their_node_s_cap(network):
    nodes = network({"a1/f": BIG, "a2/g": BIG}, **SLOW)
    refs = nodes.find("*").values()
    began = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda ref: read(nodes.site("b1"), ref), refs))
    assert time.monotonic() - began >= 2 * len(BIG) / 1e6


def test_a_paused_task_does_not_hold_up_a_shared_fetch(network):
    nodes = network({"a1/f": BIG}, **SLOW)
    ref = nodes.find("f")["f"]
    paused, resumed = threading.Event(), threading.Event()
    bulk = nodes.site("b1", at_piece(2, lambda: (paused.set(), resumed.wait())))
    urgent = nodes.site("b1")
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(read, bulk, ref)
        paused.wait()
        assert read(urgent, ref) == BIG
        resumed.set()
        assert later.result() == BIG
    assert urgent.bytes_by_level[3] == 60_000


def test_a_stopped_fetch_leaves_nothing(network):
    def stop():
        raise Stopped

    nodes = network({"a1/f": BIG}, **SLOW)
    with pytest.raises(Stopped):
        read(nodes.site("b1", at_piece(2, stop)), nodes.find("f")["f"])
    assert cached(nodes, "b1") == []


def test_a_changed_file_is_never_served_from_its_old_copy(network):
    nodes = network({"a1/f": "old"})
    ref = nodes.find("f")["f"]
    read(nodes.site("b1"), ref)
    (nodes.data / "a1/f").write_text("new")
    os.utime(nodes.data / "a1/f", (9, 9))
    assert read(nodes.site("b2"), ref) == read(nodes.site("b1"), ref) == b"new"
    assert cached(nodes, "b1") == [b"new"]


def test_a_replica_that_changed_is_not_used(network):
    nodes = network({"a1/f": "old", "b1/f": "old"})
    ref = nodes.find("f")["f"]
    (nodes.data / "a1/f").write_text("newer")
    with pytest.raises(FileError, match=r"changed on a1.*b1"):
        read(nodes.site("a1"), ref)


@pytest.mark.parametrize(
    ("harm", "told"),
    [
        (lambda path: path.write_bytes(BIG[::-1]), "changed"),
        (lambda path: path.unlink(), "deleted"),
    ],
)
def test_harm_during_a_transfer_fails_it(network, harm, told):
    nodes = network({"a1/f": BIG}, **SLOW)
    site = nodes.site("b1", at_piece(2, lambda: harm(nodes.data / "a1/f")))
    with pytest.raises(FileError, match=f"'f' (was )?{told} .* a1's data folder"):
        read(site, nodes.find("f")["f"])
    assert cached(nodes, "b1") == []


def test_without_its_holder_a_file_is_read_from_the_cache_or_is_lost(network):
    nodes = network({"a1/f": "x"})
    ref = nodes.find("f")["f"]
    read(nodes.site("b1"), ref)
    nodes.down.add("a1")
    assert read(nodes.site("b1"), ref) == b"x"
    with pytest.raises(UnreachableError, match=r"can't fetch 'f'.*a1"):
        read(nodes.site("a2"), ref)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk_fails_the_fetch_and_makes_room_for_the_next(network):
    nodes = network({"a1/f": BIG, "a1/idle": "idle"})
    read(nodes.site("b1"), nodes.find("idle")["idle"])
    ref = nodes.find("f")["f"]
    cache = nodes.stations["b1"].service(NodeFiles).cache
    (cache.folder / "1").symlink_to("/dev/full")
    with pytest.raises(FileError, match=r"copy of 'f' in the cache.*No space left"):
        read(nodes.site("b1"), ref)
    assert read(nodes.site("b1"), ref) == BIG
    assert cache.size == len(BIG)


def test_the_cache_is_bounded_and_keeps_a_shared_reference(network):
    samples = {f"a1/s{number}": f"sample {number}" for number in range(5)}
    nodes = network({"a1/ref": "r" * 100, **samples}, cache=110)
    reference, *others = nodes.find("*").values()
    site = nodes.site("b1")
    for sample in others:
        with Loan(nodes.site("b1")) as loan:
            loan.lay_out([sample, reference])
        assert sum(map(len, cached(nodes, "b1"))) <= 110
    read(site, reference)
    assert site.bytes_by_level == [0, 0, 0, 0]
    assert nodes.stations["b1"].copies == {"ref", "s4"}


def test_a_file_larger_than_the_cache_stays_only_while_it_is_needed(network):
    nodes = network({"a1/f": BIG}, cache=10)
    assert read(nodes.site("b1"), nodes.find("f")["f"]) == BIG
    assert cached(nodes, "b1") == []


def test_files_from_different_nodes_lie_side_by_side(network):
    nodes = network({"a1/ref/g.fa": "genome", "b1/ref/g.fa.fai": "index"})
    before = (nodes.data / "a1/ref/g.fa").stat()
    with Loan(nodes.site("a1")) as loan:
        genome, _ = loan.lay_out(list(nodes.find("ref/*").values()))
        assert read_files(genome.parent) == {"g.fa": b"genome", "g.fa.fai": b"index"}
        genome.unlink()
        assert loan.tampering() == "removed 'ref/g.fa'"
    assert (nodes.data / "a1/ref/g.fa").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("link_from", [0, 1 << 20])
@pytest.mark.parametrize(
    ("act", "told"),
    [
        (lambda path: path.write_text("spoilt"), "changed 'f'"),
        (lambda path: path.chmod(0o700), "changed 'f'"),
        (lambda path: path.unlink(), "removed 'f'"),
        (lambda path: path.with_name("f.gz").touch(), "wrote 'f.gz'"),
        (lambda path: path.read_text(), ""),
    ],
)
def test_tampering_is_noticed_and_spoils_no_copy(network, monkeypatch, link_from, act, told):
    monkeypatch.setattr(loan_module, "_LINK_FROM_BYTES", link_from)
    nodes = network({"a1/f": "good"})
    ref = nodes.find("f")["f"]
    with Loan(nodes.site("b1")) as loan:
        act(loan.lay_out([ref])[0])
        assert loan.tampering() == told
    assert read(nodes.site("b2"), ref) == read(nodes.site("b1"), ref) == b"good"


def test_beside_an_output_only_an_input_s_namesake_is_tampering(network):
    nodes = network({"a1/f.bam": ""})
    with Loan(nodes.site("b1")) as loan:
        (path,) = loan.lay_out(list(nodes.find("*").values()))
        for name in ("f.out", "f.out.log", "scrap"):
            path.with_name(name).touch()
        assert loan.tampering([path.with_name("f.out")]) == ""
        path.with_name("f.bam.bai").touch()
        assert loan.tampering([path.with_name("f.out")]) == "wrote 'f.bam.bai'"


def test_files_are_installed_all_whole_or_not_at_all(tmp_path):
    def broken():
        yield b"half"
        raise FileError("the node went away")

    (tmp_path / "a").write_text("old")
    with pytest.raises(FileError):
        install(tmp_path, {"a": Content([b"new"], 0o644, 0), "b": Content(broken(), 0o644, 0)})
    assert read_files(tmp_path) == {"a": b"old"}


def test_nothing_is_installed_through_a_link(tmp_path):
    for name in ("job", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "job/out").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(FileError, match="leads outside"):
        install(tmp_path / "job", {"out/f": Content([b"x"], 0o644, 0)})
    assert not any((tmp_path / "elsewhere").iterdir())


def test_a_transfer_that_breaks_off_unexpectedly_is_never_taken_for_whole(network):
    def transfer(path):
        path.write_bytes(b"half")
        yield 0, 4
        raise MemoryError

    cache = network({}).stations["a1"].service(NodeFiles).cache
    first, second = (cache.join("f", "version", 8, transfer) for _ in range(2))
    cache.advance(first)
    with pytest.raises(MemoryError):
        cache.advance(first)
    with pytest.raises(FileError, match="broke off"):
        cache.advance(second)
