"""Reusing nodes' results. The machinery loads only when a graph that has a store first runs."""

from hostloom.graph.caching.disk import DiskCache
from hostloom.graph.caching.memory import MemoryCache
from hostloom.graph.caching.policy import cache, register_fingerprint

__all__ = ["DiskCache", "MemoryCache", "cache", "register_fingerprint"]
