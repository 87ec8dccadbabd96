"""The pre-flight's complaints, grouped so that a thousand hosts with one mistake make one line."""

import inspect

from hostloom.graph.node import Node
from hostloom.inventory import Host
from hostloom.job.errors import JobRefusedError, RefusalKind

_HOSTS_NAMED = 20


class Problems:
    def __init__(self) -> None:
        self.kinds: set[RefusalKind] = set()
        self._lines: set[str] = set()
        self._hosts: dict[tuple[str, str | None], list[tuple[str, int | None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines or self._hosts)

    def add(self, *lines: str) -> None:
        self._lines.update(lines)

    def about_node(self, node: Node, text: str) -> None:
        code = getattr(inspect.unwrap(node.origin), "__code__", None)
        self.add(f"{text} ({code.co_filename}:{code.co_firstlineno})" if code else text)

    def about_host(
        self, host: Host, text: str, key: str | None = None, plugin: str | None = None
    ) -> None:
        """Point at where the host gets `key` from, or else at the host's own entry."""
        source = host.source_of(key, plugin) or host.source_of()
        file, line = (source.file, source.line) if source else (None, None)
        self._hosts.setdefault((text, file), []).append((host.name, line))

    def refusal(self) -> JobRefusedError:
        return JobRefusedError(self.lines(), self.kinds)

    def lines(self) -> list[str]:
        lines = set(self._lines)
        for (text, file), hosts in self._hosts.items():
            named = hosts[:_HOSTS_NAMED]
            one_line = len({line for _, line in hosts}) == 1
            names = ", ".join(name if one_line else f"{name} (line {at})" for name, at in named)
            if len(hosts) > len(named):
                names += f" and {len(hosts) - len(named):,} more"
            line = hosts[0][1] if one_line else None
            place = "" if file is None else f"{file}: " if line is None else f"{file}:{line}: "
            lines.add(f"{place}{text}; host{'s' * (len(hosts) > 1)} {names}")
        return sorted(lines)
