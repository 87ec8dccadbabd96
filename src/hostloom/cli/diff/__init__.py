"""`hostloom diff`."""
