"""Dry runs, rollouts and journals."""
