"""Values that every other package shares: topology, jobs, targets, units and the run log."""
