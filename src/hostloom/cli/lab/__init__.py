"""`hostloom lab`."""
