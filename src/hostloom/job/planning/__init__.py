"""Checking a request against every host, and deciding where and in what order each node runs."""
