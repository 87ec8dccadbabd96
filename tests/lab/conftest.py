from tests.connections.conftest import connect, home, host, lab

__all__ = ["connect", "home", "host", "lab"]
