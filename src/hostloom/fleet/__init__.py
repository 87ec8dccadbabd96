"""The fleet layer."""

__all__: list[str] = []
