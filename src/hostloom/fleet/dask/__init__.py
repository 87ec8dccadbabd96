"""A fleet's hosts on a Dask cluster. Dask itself is imported when a runner is made."""

from hostloom.fleet.dask.runner import DaskRunner

__all__ = ["DaskRunner"]
