"""Nodes with real folders, whose calls to each other are plain function calls."""

import tempfile
from pathlib import Path

import pytest

from neartime.live.files.catalog import find_files
from neartime.model.topology import Node, Topology
from tests.support.running import write_files

RACKS = {"a1": "a", "a2": "a", "b1": "b", "b2": "b"}


class Station:
    def __init__(self, network, node, topology):
        self.node = node
        self.topology = topology
        self.folder = network.root / "work" / node.name
        self.folder.mkdir(parents=True)
        self.copies = set()
        self.add_copy, self.drop_copy = self.copies.add, self.copies.remove
        self.call = network.call
        self.peers = lambda: network.nodes
        self._services = {}

    def service(self, make):
        if make not in self._services:
            self._services[make] = make(self)
        return self._services[make]


class Site:
    def __init__(self, station, checkpoint):
        self.station = station
        self.checkpoint = checkpoint
        self.bytes_by_level = [0, 0, 0, 0]
        folder = Path(tempfile.mkdtemp(dir=station.folder))
        self.scratch = lambda: folder

    def fetched(self, level, size, seconds):
        self.bytes_by_level[level] += size


class Network:
    def __init__(self, root, files, **settings):
        self.root = root
        self.data = root / "data"
        write_files(self.data, files)
        self.nodes = {n: Node(n, rack, data=str(self.data / n)) for n, rack in RACKS.items()}
        topology = Topology(tuple(self.nodes.values()), **settings)
        self.stations = {name: Station(self, node, topology) for name, node in self.nodes.items()}
        self.down = set()

    def call(self, node, function, *args):
        if node in self.down:
            raise ConnectionError(f"{node} can't be reached")
        return function(self.stations[node], *args)

    def find(self, pattern):
        return find_files(self, self.nodes, [pattern], [])

    def site(self, node, checkpoint=lambda: None):
        return Site(self.stations[node], checkpoint)


@pytest.fixture
def network(tmp_path):
    return lambda files, **settings: Network(tmp_path, files, **settings)
