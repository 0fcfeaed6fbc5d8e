"""What the comparisons of locality policies share."""

import math
from statistics import fmean

from neartime.simulation.loading import load_source

# Seconds before a job leaves its holders, then before it leaves their racks. Tasks last 1 s.
_WAITS = [
    (0, 0),
    (0.2, 0.2),
    (1, 1),
    (3, 3),
    (10, 10),
    (0, 2),
    (0, 10),
    (0, 1000),
    (1, 10),
    (3, 1000),
]
DELAYS = [f"delay:wait={node},rack_wait={rack}" for node, rack in _WAITS]


def cluster_tables(racks, per_rack, slots, rack_speed, remote_speed):
    return {
        "racks": {f"rack{rack}": [f"n{rack}-[0-{per_rack - 1}]"] for rack in range(racks)},
        "nodes": {"slots": slots},
        "speed": {"rack": rack_speed, "remote": remote_speed},
    }


def mean_times(scenario, policies, load, seeds=1):
    """Mean completion time by policy; infinite where it is unstable."""
    source = load_source(scenario)
    pace = source.pace(load)

    def mean(policy, seed):
        (only_class,) = source.run(policy, pace, seed).summary.classes.values()
        return only_class.mean or math.inf

    return {policy: fmean(mean(policy, seed) for seed in range(seeds)) for policy in policies}
