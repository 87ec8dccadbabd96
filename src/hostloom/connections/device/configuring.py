"""Entering configuration lines one by one, committing and saving, and judging every reply."""

import math
import re
import secrets
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from hostloom.connections.device import judging
from hostloom.connections.device.console import Answers, UnansweredError
from hostloom.connections.device.drivers import RefusedError, usual_answers
from hostloom.connections.device.lines import ConfigEntry
from hostloom.connections.device.reply import DeviceReply
from hostloom.connections.device.session import DeviceSession
from hostloom.connections.errors import CommandError, ConnectionLostError

_COMMIT = re.compile(r"\s*(?:top )?comm(?:it?)?(?: |$)")
_TIMED_COMMIT = re.compile(
    r'\s*(?:top |do )?(?:configure session \S+ )?comm(?:it?)?(?:-confirm|(?: (?:"[^"]*"|\S+))*?'
    r" (?:conf(?:i(?:r(?:m(?:ed)?)?)?)?|timer))(?: |$)"
)
_NOT_CONFIGURATION = re.compile(r"\s*(?:do|run|show|copy|write|wr)(?: |$)")
_BANNER_INVITATION = re.compile(r"(?i)enter text message.*\n")
_BANNER_WAIT = 2.0  # seconds, for a device that takes a banner's text without a word
_SHORTEST_TIMER = 30  # seconds; IOS XR takes no less
_LAST_MOMENT = 5  # seconds before a timer ends, from when it may have


def check_timer(
    session: DeviceSession, entries: Sequence[ConfigEntry], revert_after: float | None
) -> None:
    """Raise a ValueError if the device's timer can't be had, or would be confirmed at once."""
    if revert_after is not None:
        if not session.dialect.timed_commit:
            raise ValueError(f"{session.platform} has no confirmed commit, so no revert_after")
        if not 0 < revert_after < 65536:
            raise ValueError("revert_after must be from 1 to 65,535 seconds")
    for number, lines in entries:
        if revert_after and _COMMIT.match(lines[0]):
            raise ValueError(f"line {number} of the configuration would commit without the timer")
        if _TIMED_COMMIT.match(" ".join(lines[0].split())):
            raise ValueError(
                f"line {number} of the configuration arms the device's timer, and the commit that "
                "follows would confirm it at once; leave it out, and pass revert_after="
            )


@dataclass(frozen=True)
class _Timer:
    """A commit that the device is going to revert unless it is confirmed."""

    name: str  # of the configuration session, where there is one
    ends: float = math.inf  # by time.monotonic(), at the earliest


class Configurer:
    """Its methods are called inside the session's `at_prompt`."""

    def __init__(self, session: DeviceSession) -> None:
        self._session, self._dialect = session, session.dialect
        self._timer: _Timer | None = None

    async def configure(
        self,
        entries: Sequence[ConfigEntry],
        answers: Answers,
        tolerate: Sequence[re.Pattern[str]],
        check: bool,
        revert_after: float | None,
    ) -> str:
        session, dialect = self._session, self._dialect
        console, driver = session.console, session.driver
        self._refuse_while_waiting("another commit")
        answers = usual_answers(console, answers)
        name = f"hostloom-{secrets.token_hex(4)}"
        begin = dialect.timed_configure.format(name=name) if revert_after else ""
        said: list[str] = []
        accepted: ConfigEntry | None = None
        try:
            said.append(await self._step("configuration mode", driver.begin(begin)))
            for entry in entries:
                line = entry.lines[0]
                if driver.has_left():  # such as by `end`; the rest is still configuration
                    said.append(await self._step("configuration mode", driver.begin(begin)))
                if driver.commits and dialect.setup and line.strip() in ("end", dialect.end):
                    continue  # it would throw the lines before it away
                prompt = console.prompt
                reply = await self._enter(entry, answers, accepted)
                said.append(
                    "\n".join(filter(None, [prompt + "\n".join(entry.lines), reply.output]))
                )
                if driver.commits and driver.has_left() and not _COMMIT.match(line):
                    raise self._refusal(entry, reply, "it left configuration mode", accepted)
                if check and (refusal := self._judge(line, reply, tolerate)):
                    raise self._refusal(entry, reply, refusal, accepted)
                accepted = entry
            if driver.commits and not driver.has_left():
                said.append(await self._commit(answers, name, revert_after))
        except CommandError:
            await self._give_up()
            raise
        if not session.held:
            said.append(await self._step("to leave configuration mode", driver.end()))
            session.settle()  # the device may have a new name
        return "\n".join(filter(None, said))

    async def _enter(
        self, entry: ConfigEntry, answers: Answers, accepted: ConfigEntry | None
    ) -> DeviceReply:
        console = self._session.console
        first, *text = entry.lines
        typed = first.replace("?", self._dialect.question_mark or "?")
        try:
            if not text:
                return await console.send(typed, answers)
            # If the device refuses a banner, its text must not be taken for commands.
            reply = console.type(typed)
            test = console.after_mode_change
            await console.read(reply, test, {}, _BANNER_INVITATION, give_up=_BANNER_WAIT)
            if reply.prompt:
                return reply
            return await console.read(console.type(*text), test, {})
        except UnansweredError as question:
            what = f"line {entry.number} of the configuration asks what `answers=` doesn't answer"
            raise self._session.failure(
                what, first, str(question), str(question), self._standing(accepted)
            ) from None

    def _judge(
        self, line: str, reply: DeviceReply, tolerate: Sequence[re.Pattern[str]]
    ) -> str | None:
        if refusal := self._session.own_refusal(reply.output):
            return refusal
        if _NOT_CONFIGURATION.match(line):
            return judging.command_refusal(self._dialect, reply.after_answers)
        if _COMMIT.match(line):
            is_check = "check" in line.split()
            judge = judging.command_refusal if is_check else judging.commit_refusal
            return judge(self._dialect, reply.after_answers)
        return judging.line_refusal(self._dialect, reply.after_answers, tolerate)

    def _refusal(
        self, entry: ConfigEntry, reply: DeviceReply, said: str, accepted: ConfigEntry | None
    ) -> CommandError:
        # Some devices quote the line, which may hold a secret that nobody has told us of.
        words = r"\s+".join(map(re.escape, entry.lines[0].split()))
        said = re.sub(rf'(?<=: ) *{words}|"{words}"', "(the line)", said)
        what = f"the device refused line {entry.number} of the configuration"
        return self._session.failure(
            what, "\n".join(entry.lines), reply.output, said, self._standing(accepted)
        )

    def _standing(self, accepted: ConfigEntry | None) -> str:
        if accepted is None:
            return " (no line was accepted)"
        last = accepted.number + len(accepted.lines) - 1
        lines = "line 1 was" if last == 1 else f"lines 1 to {last} were"
        fate = "but not committed" if self._session.driver.commits else "and took effect"
        return f" ({lines} accepted, {fate})"

    async def _give_up(self) -> None:
        """Leave configuration mode. Failing that, the session is dropped and the device does."""
        console = self._session.console
        try:
            if not console.asked:
                await self._session.driver.discard()
                self._session.settle()
        except (TimeoutError, ConnectionLostError, RefusedError, UnansweredError):
            console.asked = True

    async def _commit(self, answers: Answers, name: str, revert_after: float | None) -> str:
        session, dialect = self._session, self._dialect
        command, timer = "", None
        if revert_after:
            seconds = max(math.ceil(revert_after), _SHORTEST_TIMER)
            clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            minutes = math.ceil(seconds / 60)
            command = dialect.timed_commit.format(seconds=seconds, minutes=minutes, clock=clock)
            length = 60 * minutes if "{minutes}" in dialect.timed_commit else seconds
            timer = _Timer(name, time.monotonic() + length)
        said = await self._step("the commit", session.driver.commit(answers, command))
        if refusal := judging.commit_refusal(dialect, said):
            if dialect.why_not_committed:
                why = (await session.console.send(dialect.why_not_committed)).output
                said += f"\n{why}"
                refusal += "".join(f"\n{line}" for line in re.findall(r"(?m)^!!% .*", why)[:2])
            raise session.failure("the device refused the commit", command, said, refusal)
        self._timer, session.held = timer, bool(timer and dialect.while_waiting)
        if dialect.after_commit:
            said += await self._commands("the confirmation", [dialect.after_commit])
        return said

    async def save(self, answers: Answers) -> str:
        session = self._session
        self._refuse_while_waiting("saving")
        answers = usual_answers(session.console, answers)
        try:
            said = await session.driver.save(answers)
        except RefusedError as refusal:
            raise session.failure(
                "the device refused saving", "", str(refusal), str(refusal)
            ) from None
        if said is None:  # what is committed there is saved
            return ""
        why = judging.save_refusal(self._dialect, said)
        if why := why or session.own_refusal(said):
            raise session.failure("the device refused saving", self._dialect.save, said, why)
        return said

    async def find_timer(self) -> bool:
        """Whether a commit waits: this connection's, or one that an earlier run has left."""
        session, dialect = self._session, self._dialect
        if self._timer is None and dialect.show_waiting:
            shown = await session.run(dialect.show_waiting, {}, None, False)
            user = re.escape(session.transport.username or "") or r"\S+"
            if found := re.search(
                "^" + dialect.waiting.replace("{user}", user), shown, re.M | re.I
            ):
                self._timer = _Timer(found[1] if found.re.groups else "")
        return self._timer is not None

    async def confirm(self) -> None:
        if self._timer is None or not self._is_running(self._timer):
            why = "its timer ran out, or the login that held it ended"
            raise self._session.failure("the device reverts the commit", "", "", why)
        await self._end_timer("the confirmation", self._dialect.confirm, self._timer)

    async def revert(self) -> None:
        timer = self._timer
        # Once Junos has reverted, `rollback 1` would bring the change back.
        if timer is not None and (self._session.held or self._is_running(timer)):
            await self._end_timer("to revert", self._dialect.revert, timer)
        self._timer = None

    def _is_running(self, timer: _Timer) -> bool:
        kept = self._session.held or not self._dialect.while_waiting
        return kept and time.monotonic() < timer.ends - _LAST_MOMENT

    async def _end_timer(self, what: str, commands: Sequence[str], timer: _Timer) -> None:
        try:
            await self._commands(what, [each.format(name=timer.name) for each in commands])
        except CommandError:
            if not self._session.held:
                await self._give_up()
            raise
        self._timer, self._session.held = None, False
        self._session.settle()

    def _refuse_while_waiting(self, what: str) -> None:
        if self._timer is not None:
            why = f"{what} would make it last; confirm or revert it first"
            raise self._session.failure("a commit waits for its confirmation", "", "", why)

    async def _commands(self, what: str, commands: Sequence[str]) -> str:
        console, dialect, said = self._session.console, self._dialect, ""
        for command in commands:
            said = (await console.send(command, usual_answers(console))).after_answers
            if command in (dialect.commit, dialect.after_commit):
                refusal = judging.commit_refusal(dialect, said)
            else:  # entering and leaving a mode is not done in silence
                refusal = judging.line_refusal(dialect.extended(silent=False), said)
            if refusal:
                raise self._session.failure(f"the device refused {what}", command, said, refusal)
        return said

    async def _step(self, what: str, step: Awaitable[str]) -> str:
        try:
            said = await step
        except RefusedError as error:
            said = refusal = str(error)
        else:
            if not (refusal := self._session.own_refusal(said) or ""):
                return said
        raise self._session.failure(f"the device refused {what}", "", said, refusal)
