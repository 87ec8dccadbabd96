"""Running the nodes of one stage on each host."""
