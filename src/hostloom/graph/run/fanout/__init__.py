"""Running a block, which is the nodes that run for each item of a `Parallelizable`."""
