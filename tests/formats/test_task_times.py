import pytest

from neartime import InputError
from neartime.formats.samples import read_samples


@pytest.fixture
def read(save):
    return lambda text, **options: read_samples(save(text, "times"), **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0.25\n2\n", {}),
        ("\ufeff# from Tuesday\r\n\r\n 0.25 \r\n2e0", {}),
        ("250 ms\n2s\n", {}),
        ("250\n2000\n", {"unit": "ms"}),
        ("task time (ms)\n250\n2000\n", {}),
        ('Timings\nhost,"duration_ms",\na,"250",\n,,\nb,2000,\n', {}),
        ("Queue | ServiceTimes\n\n9 | 0.25\n9 | 2\n", {}),
        ("9 0.25\n9 2\n", {"column": "2"}),
        ("wait;größe\n9;0.25\n9;2\n", {"column": "größe"}),
    ],
)
def test_times_read_the_same_however_they_are_saved(read, text, options):
    assert read(text, **options) == pytest.approx([0.25, 2])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time\n", {}, "no task times"),
        ("0,25\n1,5\n", {}, "line 1: it has 2 columns"),
        ("2\n1,5\n", {}, "line 2: it has 2 values"),
        ("1\nslow\n", {}, "line 2: 'slow' is not a task's time"),
        ("-1\n2\n", {}, "line 1: '-1'"),
        ("nan\n2\n", {}, "line 1: 'nan'"),
        ("id,duration\na,n/a\nb,2\n", {}, "line 2: 'n/a' is not"),
        ("id,duration\na,1\nTotal,1\n", {}, "line 3: a total"),
        ("0\n0\n", {}, "every time in it is zero"),
        ("a,time\n1,2\n", {"column": "tiem"}, "Did you mean 'time'"),
        ("1 2\n", {"column": "3"}, "no column 3"),
        ("1\n", {"unit": "ticks"}, "not a unit of time"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
