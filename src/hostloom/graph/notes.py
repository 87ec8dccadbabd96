"""Adds a note to a user's exception, which otherwise reaches the caller unchanged."""


def add_note(error: BaseException, note: str) -> None:
    """Add the note unless it is there, as it is when one exception is raised twice."""
    if note not in (notes := getattr(error, "__notes__", [])):
        # Not `error.add_note`, which an exception that is a frozen dataclass refuses.
        vars(error)["__notes__"] = [*notes, note]
