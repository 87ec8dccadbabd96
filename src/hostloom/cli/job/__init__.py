"""The commands that take a job's file."""
