"""Saying what should be so: `@ensure`, states and facts, and bringing a host to its states."""
