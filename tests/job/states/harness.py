"""One `@ensure` node on one host, without a job round it."""

import copy

from hostloom.graph.run.procedures import perform
from hostloom.job.states.calling import StateAccess
from hostloom.job.states.converging import Convergence
from hostloom.secrets import Masker


class Crash(BaseException):
    pass


class EnsureNode:
    """Each method starts from the saved record alone, as a new process would."""

    def __init__(self, connection=None, sudo=False, secrets=()):
        self.record, self.saves_left = {}, None
        self._connection, self._sudo = connection, sudo
        self._access = StateAccess(None, self._connect, self._save, Masker(secrets))

    def _connect(self, annotation):
        return (yield lambda: self._connection)

    def _save(self, key, value):
        yield lambda: self.record.update({key: copy.deepcopy(value)})
        if self.saves_left is not None:
            self.saves_left -= 1
            if self.saves_left < 0:
                self.saves_left = None
                raise Crash

    def new(self):
        return Convergence(self._access, self.record, self._sudo)

    def plan(self, states):
        return perform(self.new().plan(states))

    def apply(self, states):
        convergence = self.new()
        perform(convergence.plan(states))
        return perform(convergence.apply())

    def commit(self):
        perform(self.new().commit())

    def undo(self):
        perform(self.new().undo())

    def drift(self):
        return perform(self.new().drift())
