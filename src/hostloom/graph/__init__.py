"""The graph layer."""

__all__: list[str] = []
