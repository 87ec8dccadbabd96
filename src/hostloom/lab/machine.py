"""What a lab's hosts and devices share: a login, a fault, answers, and what they have seen."""

from hostloom.lab.answers import Answer, Answers
from hostloom.lab.faults import Fault


class LabMachine:
    """A test may read and set its attributes while the lab runs."""

    platform: str
    data: dict[str, str]

    def __init__(self, name: str, password: str, shared_answers: Answers) -> None:
        self.name, self.password = name, password
        self.commands: list[str] = []  # each command and transfer, as it arrived
        self.interrupted: list[str] = []  # those of them that a signal ended
        self.logins = 0
        self.wrong_passwords = 0  # at login and to sudo
        self.connections = 0  # open now
        self._fault: Fault | None = None
        self._answers = (Answers(), shared_answers)

    @property
    def fault(self) -> Fault | None:
        """Set it to a `Fault`, the name of a kind of fault, or None."""
        return self._fault

    @fault.setter
    def fault(self, fault: Fault | str | None) -> None:
        self._fault = fault if isinstance(fault, Fault | None) else Fault(fault)

    def answer(self, command: str, answer: Answer) -> None:
        """Answer `command`, which may be a glob, ahead of the lab's answers and programs."""
        self._answers[0].add(command, answer)

    def answer_to(self, command: str) -> Answer | None:
        own = self._answers[0].find(command)
        return self._answers[1].find(command) if own is None else own

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"
