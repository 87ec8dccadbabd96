"""From a request to steps, and the ways of running those steps."""
