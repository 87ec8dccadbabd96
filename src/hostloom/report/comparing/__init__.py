"""What changed between two runs, from their JSON reports."""
