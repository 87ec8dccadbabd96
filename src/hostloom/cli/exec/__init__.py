"""`hostloom exec`."""
