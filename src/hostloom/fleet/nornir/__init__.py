"""Nornir's configuration: `config.yaml`, `NORNIR_*` variables and the logging they set up."""
