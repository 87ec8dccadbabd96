"""Each host's credentials, for masking what its nodes print, raise or would store."""

from hostloom.inventory import Host


class Credentials:
    """Gives a host's `secret_values`. What many hosts inherit is read only once."""

    def __init__(self) -> None:
        self._inherited: dict[tuple[object, ...], list[str]] = {}

    def __call__(self, host: Host) -> list[str]:
        if (above := (host.defaults, *host.groups)) not in self._inherited:
            heir = Host("", groups=host.groups, defaults=host.defaults)
            self._inherited[above] = heir.secret_values()
        options = host.connection_options
        own = Host("", password=host.password, data=host.data, connection_options=options)
        return own.secret_values() + self._inherited[above]
