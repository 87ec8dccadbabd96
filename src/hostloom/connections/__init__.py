"""The connections layer."""

__all__: list[str] = []
