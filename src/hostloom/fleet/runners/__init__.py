"""Runners decide when each host starts. Everything else is the run context's."""
