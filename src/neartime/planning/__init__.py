"""Capacity and budgets, worked out from the model alone."""
