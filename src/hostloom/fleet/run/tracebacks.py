"""Keeping an error's traceback without keeping what its frames held."""

from collections.abc import Iterator
from functools import lru_cache
from traceback import walk_tb
from types import CodeType, FrameType, FunctionType, TracebackType

# One error object raised on host after host gathers the frames of them all.
_FRAMES_KEPT_AT_EACH_END = 50


def drop_own_frames(error: BaseException) -> None:
    """Make the traceback begin in the task, after the fleet's frames that called it."""
    entry = error.__traceback__
    while entry and entry.tb_next and _is_the_fleets(entry.tb_frame):
        entry = entry.tb_next
    error.with_traceback(entry)


def release_frames(error: BaseException) -> None:
    """Give `error` and the errors behind it frames with their file, line and name, but no locals.

    `traceback.clear_frames` would not do: each frame would still pin its caller's locals, and
    clearing the frame of a suspended coroutine that shares the error closes that coroutine.
    """
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        each.with_traceback(_hollow(each.__traceback__))
        pending += (each.__cause__, each.__context__)
        if isinstance(each, BaseExceptionGroup):
            pending += each.exceptions


def _hollow(traceback: TracebackType | None) -> TracebackType | None:
    entries = list(walk_tb(traceback))
    del entries[_FRAMES_KEPT_AT_EACH_END:-_FRAMES_KEPT_AT_EACH_END]
    hollow = None
    for frame, line in reversed(entries):
        code = _code_at(frame.f_code.co_filename, frame.f_code.co_name)
        # The frame of a generator that never ran has no locals and no caller.
        empty: FrameType = FunctionType(code, frame.f_globals)().gi_frame
        hollow = TracebackType(hollow, empty, -1, line or 0)
    return hollow


@lru_cache(maxsize=1024)
def _code_at(filename: str, name: str) -> CodeType:
    return _nothing.__code__.replace(co_filename=filename, co_name=name, co_qualname=name)


def _nothing() -> Iterator[None]:
    yield


def _is_the_fleets(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("hostloom.fleet.")
