"""The inventory layer."""

__all__: list[str] = []
