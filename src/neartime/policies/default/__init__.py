"""`neartime`, the default policy. `docs/default-policy.md` gives its rules in full."""
