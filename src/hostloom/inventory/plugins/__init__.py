"""Registers of plugins by name, and what a connection plugin must have."""
