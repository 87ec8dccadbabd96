"""From a builder's settings to a checked graph of nodes."""
