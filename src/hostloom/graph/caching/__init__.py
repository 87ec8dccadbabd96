"""Reusing nodes' results. The machinery loads only when a graph that has a store first runs."""

from hostloom.graph.caching.policy import cache, register_fingerprint
from hostloom.graph.caching.stores.disk import DiskCache
from hostloom.graph.caching.stores.memory import MemoryCache

__all__ = ["DiskCache", "MemoryCache", "cache", "register_fingerprint"]
