"""The job layer."""

__all__: list[str] = []
