"""fakenos hands a line to its shell and only then clears the event that the reply sets. A quick
reply is thus lost, and the device stalls for ten seconds. `mend` has it clear the event first."""

from functools import cache
from types import SimpleNamespace


@cache
def mend():
    from fakenos.plugins.servers import ssh_server_paramiko as server

    tap = server.channel_to_shell_tap

    def mended(channel, shell, replied, running):
        def write(line):
            replied.clear()
            shell.write(line)

        waiter = SimpleNamespace(wait=replied.wait, clear=lambda: None)
        tap(channel, SimpleNamespace(write=write), waiter, running)

    server.channel_to_shell_tap = mended
