"""Naming, selecting and listing hosts."""
