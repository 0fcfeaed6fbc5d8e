import pytest

from neartime.formats.config.load import load_config
from neartime.formats.locations import read_locations
from neartime.formats.runs_table import HEADER
from neartime.formats.traces import read_trace
from neartime.model.errors import InputError
from neartime.model.topology import Topology
from tests.support.format_samples import LOCATIONS, TOPOLOGIES, TRACES

READERS = {
    "--cluster": lambda path: load_config([path]),
    "--trace": read_trace,
    "--locations": lambda path: read_locations(path, Topology()),
}
FILES = {
    "--cluster": TOPOLOGIES,
    "--trace": TRACES,
    "--locations": LOCATIONS,
    "--record": {"runs": HEADER},
}
WITHOUT_A_SURE_SIGN = ("hadoop table", "Alibaba")


@pytest.mark.parametrize(
    ("flag", "right", "name"),
    [
        (flag, right, name)
        for flag in READERS
        for right in FILES
        for name in FILES[right]
        if flag != right
    ],
)
def test_a_file_in_the_wrong_flag_is_refused_and_told_the_right_one(save, flag, right, name):
    with pytest.raises(InputError) as refusal:
        READERS[flag](save(FILES[right][name]))
    assert name in WITHOUT_A_SURE_SIGN or f" {right}" in str(refusal.value)


def test_a_listing_with_its_columns_swapped_is_refused(save):
    with pytest.raises(InputError, match="line 1: '/logs/a' is a path, not a host"):
        read_locations(save("n1,/logs/a"), Topology())
