import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.formats.hostlist import expand_hosts, fold_hosts
from neartime.model.errors import InputError


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("n[9-10],login", "n9 n10 login"),
        ("n[5,01-02] a", "n5 n01 n02 a"),
        ("n[098-100]", "n098 n099 n100"),
        ("r[1-2]n[0-1].eu", "r1n0.eu r1n1.eu r2n0.eu r2n1.eu"),
        ("", ""),
    ],
)
def test_names_come_in_the_order_written(hostlist, names):
    assert expand_hosts(hostlist) == names.split()


def test_padding_follows_the_first_number():
    assert expand_hosts("n[01-100]")[::99] == ["n01", "n100"]


@pytest.mark.parametrize("hostlist", ["n[1-2", "n1]", "n[]", "n[a-c]", "n[2-1]", "n[[1]]", "n[1,]"])
def test_a_malformed_range_is_refused(hostlist):
    with pytest.raises(InputError, match=r"as in n\[1-4,9\]"):
        expand_hosts(hostlist)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.text("ab-019", min_size=1, max_size=4), max_size=12))
def test_folding_loses_nothing(names):
    assert expand_hosts(",".join(fold_hosts(names))) == names


def test_folding_shortens_runs():
    assert fold_hosts(["n8", "n9", "n10", "n12", "login"]) == ["n[8-10,12]", "login"]
