"""What values, arrays, files and the process's settings consist of."""
