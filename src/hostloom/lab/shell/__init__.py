"""The shell and the programs of a lab host, simulated on its state in memory."""
