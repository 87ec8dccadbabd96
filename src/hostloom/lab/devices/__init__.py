"""Simulated routers, with a prompt and a configuration like those of Cisco IOS."""
