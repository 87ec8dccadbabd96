"""`DeviceConfig`: part of a network device's configuration, as a state."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from hier_config import HConfig

from hostloom.connections import Cli, CommandError
from hostloom.inventory import Host
from hostloom.job import State, StateError
from hostloom.network import planning, trees
from hostloom.network.grammars import GRAMMARS, Grammar
from hostloom.secrets.config_lines import mask_config

_MOST_ROUNDS = 4  # of typing and reading back; one line may remove others, which then need another
_MOST_SKIPPED = 50
_COMMAND = r"(?:conf(?:ig(?:ure)?)?(?: t\w*)?|wr(?:ite)?(?: mem\w*)?|commit)$|(?:do|copy run\S*) "


@dataclass
class RunningConfig:
    """What `DeviceConfig` reads. `text` has the device's secrets, and none of its comments."""

    platform: str
    text: str = field(repr=False)
    on_by_default: tuple[tuple[str, ...], ...] = ()  # of what the state's text turns off
    # As the state left it, so that an undo can tell others' edits from its own.
    after: str | None = field(default=None, repr=False, compare=False)

    @property
    def tree(self) -> HConfig:
        return trees.parse(self.platform, self.text)


@dataclass(frozen=True)
class DeviceConfig(State[RunningConfig]):
    """`text` is merged into the running configuration, on IOS, NX-OS, IOS XR, EOS, Junos or FRR.

    Sections that begin with a `replace` pattern become exactly the text's. The configuration is
    saved once the host's checks have passed. With `revert_after`, the device reverts the change
    after so many seconds, unless the checks and a new login succeed first.
    """

    text: str = field(repr=False)
    _: KW_ONLY
    replace: str | Sequence[str] = ()
    save: bool = True
    revert_after: float | None = None

    amends_reading: ClassVar[bool] = True
    hint: ClassVar[str] = (
        "Write these lines as the device shows them: it hides a default, numbers a list's "
        "entries, hashes a password and spells out an abbreviation."
    )

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"DeviceConfig takes text, not {type(self.text).__name__}")
        given = self.replace or ()
        if isinstance(given, bool):
            raise TypeError("replace takes patterns for the sections to replace, not True")
        patterns = [given] if isinstance(given, str | re.Pattern) else given
        object.__setattr__(self, "replace", tuple(map(_section_pattern, patterns)))
        if self.revert_after is not None and not 0 < self.revert_after < 65536:
            raise ValueError("revert_after must be from 1 to 65,535 seconds")

    def __str__(self) -> str:
        lines = (line.strip() for line in self.text.splitlines())
        first = next((line for line in lines if line and line[0] not in "!#"), "")
        return f"the configuration from `{mask_config(first)[:60]}`"

    def check_host(self, host: Host) -> None:
        """Raise a ValueError if the host's platform can't take this state."""
        platform = Cli.check_platform(host.get_connection_parameters("cli").platform)
        if platform not in GRAMMARS:
            raise ValueError(f"DeviceConfig knows {', '.join(GRAMMARS)}, but not {platform}")
        if self.revert_after and not GRAMMARS[platform].has_timer:
            raise ValueError(f"{platform} has no confirmed commit, so it can't take revert_after")
        _check_text(GRAMMARS[platform], trees.parse(platform, self.text, shown=False))

    async def read(self, cli: Cli) -> RunningConfig:
        platform = cli.platform
        running = trees.parse(platform, await cli.arunning_config())
        on_by_default = await self._on_by_default(cli, running)
        return RunningConfig(platform, trees.render(platform, running), on_by_default)

    async def _on_by_default(self, cli: Cli, running: HConfig) -> tuple[trees.Path, ...]:
        """`no X` where the device shows no X: is X gone already, or on by default?"""
        platform, grammar = cli.platform, GRAMMARS[cli.platform]
        known = r"no (?:description|.*\d$)" + ("" if platform == "cisco_nxos" else "|no shutdown")
        unsure = [
            path
            for path in trees.paths(trees.parse(platform, self.text, shown=False))
            if path[-1].startswith("no ")
            and not re.match(f"{known}|{grammar.shown_negation}", path[-1])
            and not trees.find(running, path)
        ]
        if not unsure or not grammar.show_defaults:
            return ()
        everything = trees.parse(platform, await cli.arun(grammar.show_defaults, check=False))
        return tuple(path for path in unsure if trees.find(everything, (*path[:-1], path[-1][3:])))

    def diff(self, current: RunningConfig) -> str:
        return mask_config(trees.difference(current.platform, *self._target(current)))

    def _target(self, current: RunningConfig) -> tuple[HConfig, HConfig]:
        text = trees.parse(current.platform, self.text, shown=False)
        on = set(map(tuple, current.on_by_default))
        return planning.target(current.platform, current.tree, text, self.replace, on)

    async def apply(self, cli: Cli, current: RunningConfig) -> None:
        async def enter(lines: list[str]) -> None:
            try:
                await cli.aconfigure(lines, revert_after=self.revert_after)
            except CommandError as error:
                if error.command not in lines:
                    raise
                line = mask_config(error.command.strip())
                raise CommandError(f"at `{line}`, {error}", error.result) from None

        rounds = 1 if self.revert_after else _MOST_ROUNDS  # a second commit would confirm the first
        now = current if current.after is None else await self.read(cli)
        try:
            current.after = (await self._converge(cli, now, self._target, enter, rounds)).text
        except CommandError:
            current.after = (await self.read(cli)).text
            raise

    async def undo(self, cli: Cli, current: RunningConfig) -> None:
        """The lines come from a new reading: a device does more than it is told, or less."""
        if self.revert_after:
            await cli.arevert()
        platform, recorded = current.platform, current.tree
        now = await self.read(cli)
        goal = _with_edits(recorded, self._left(current, now.tree), now.tree)
        refused: list[str] = []

        async def enter(lines: list[str]) -> None:
            while lines := [line for line in lines if line not in refused]:
                try:
                    await cli.aconfigure(lines)
                    return
                except CommandError as error:
                    # What a removal was for may be gone already. The reading afterwards decides.
                    removes = error.command.lstrip().startswith(("no ", "delete "))
                    if not removes or error.command not in lines or len(refused) > _MOST_SKIPPED:
                        raise
                    refused.append(error.command)

        problem = ""
        try:
            after = await self._converge(
                cli, now, lambda now: (now.tree, goal), enter, _MOST_ROUNDS
            )
        except CommandError as error:
            after, problem = await self.read(cli), f" ({error})"
        if left := trees.difference(platform, recorded, after.tree):
            raise StateError(
                f"the configuration is not as it was before the change{problem}; it differs by:\n"
                + mask_config(left)
            )

    def _left(self, current: RunningConfig, now: HConfig) -> HConfig:
        """The configuration as the change left it, or may have, if it was cut off."""
        if current.after is not None:
            return trees.parse(current.platform, current.after)
        part, wanted = self._target(current)
        left = trees.copy(current.tree, lambda path: not trees.find(part, path))
        for path in trees.paths(now):
            if trees.find(part, path) or trees.find(wanted, path):
                left.add_children_deep(path)
        return left

    async def commit(self, cli: Cli) -> None:
        if self.revert_after:
            await cli.aconfirm()
        if self.save:
            await cli.asave()

    async def _converge(
        self,
        cli: Cli,
        now: RunningConfig,
        target: Callable[[RunningConfig], tuple[HConfig, HConfig]],
        enter: Callable[[list[str]], Awaitable[None]],
        rounds: int,
    ) -> RunningConfig:
        """Type what differs and read it back, for as long as that brings up new lines."""
        typed: list[list[str]] = []
        for _ in range(rounds):
            lines = planning.commands(now.platform, *target(now))
            if not lines or lines in typed:
                break
            typed.append(lines)
            await enter(lines)
            now = await self.read(cli)
        return now


def _check_text(grammar: Grammar, text: HConfig) -> None:
    """Refuse what is sure to fail, but only after the lines before it have taken effect."""
    for path in trees.paths(text):
        line, is_top = path[-1], len(path) == 1
        if re.match(_COMMAND, line):
            problem = "is a command, not configuration: leave it out"
        elif is_top and re.match(grammar.inner, line):
            problem = "belongs in a section: indent it under the section's first line"
        elif is_top and re.match(grammar.unnumbered, line):
            problem = "needs a number, as the device will show it with one: add `seq N`"
        else:
            continue
        raise ValueError(f"in DeviceConfig's text, `{mask_config(line)}` {problem}")


def _section_pattern(pattern: str | re.Pattern[str]) -> str:
    try:
        text = re.compile(pattern).pattern
        re.compile(f"(?:{text})")  # as it is used
    except (re.error, TypeError) as error:
        raise ValueError(f"replace takes regular expressions: {error}") from None
    if re.fullmatch(text, ""):
        raise ValueError("a replace pattern that matches anything would erase the configuration")
    return text


def _with_edits(recorded: HConfig, left: HConfig, now: HConfig) -> HConfig:
    """`recorded`, with what others have done to take the configuration from `left` to `now`."""
    goal = trees.copy(
        recorded, lambda path: not trees.find(left, path) or bool(trees.find(now, path))
    )
    for path in trees.paths(now):
        if not trees.find(left, path) and not trees.find(goal, path):
            goal.add_children_deep(path)
    return goal
