"""What the comparisons of locality policies share."""

import math

import neartime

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
    results = neartime.simulate(scenario, policy=policies, load=load, seeds=seeds)
    means = [next(iter(result.classes.values())).mean for result in results]
    return {policy: mean or math.inf for policy, mean in zip(policies, means, strict=True)}
