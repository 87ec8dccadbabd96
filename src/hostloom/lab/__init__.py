"""The lab layer."""

__all__: list[str] = []
