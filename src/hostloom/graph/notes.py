"""Adding a line under a user's exception, which otherwise reaches the caller unchanged."""


def add_note(error: BaseException, note: str) -> None:
    """Once, even if this very exception has been raised before."""
    if note not in (notes := getattr(error, "__notes__", [])):
        # Not `error.add_note`, which an exception that is a frozen dataclass refuses.
        vars(error)["__notes__"] = [*notes, note]
