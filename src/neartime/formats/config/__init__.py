"""Neartime's own TOML: one schema, whose tables may be split across files."""
