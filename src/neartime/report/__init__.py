"""Summaries, tables and pages made from a run log."""
