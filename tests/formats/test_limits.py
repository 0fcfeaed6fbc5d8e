import re
import sys

import pytest

from neartime.formats.config.load import load_config
from neartime.model.limits import MAX_NODES
from tests.support.oversized import OVERSIZED, refusal, write_oversized


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_a_limit_is_refused_within_a_gigabyte(tmp_path, name):
    path = tmp_path / "input"
    write_oversized(name, path)
    message = refusal(name, path)
    path.unlink()
    assert re.search(r"the limit of|nested too deeply", message)
    assert len(message) < 500


def test_the_largest_cluster_is_read(save):
    assert len(load_config([save(f'[racks]\nr = "n[1-{MAX_NODES}]"')]).topology.nodes) == MAX_NODES
