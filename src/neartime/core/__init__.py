"""The scheduling mechanism and the policy protocol. It has no I/O and no clock."""
