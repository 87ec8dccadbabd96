"""`!env NAME` and `!file PATH`: secrets that stay out of a YAML file."""

import os
import re
from pathlib import Path

from hostloom.inventory.sources.problems import quoted

SECRET_TAGS = ("!env", "!file")
MAX_SECRET_BYTES = 1_000_000
PLACEHOLDER = (
    "is a placeholder, which would be used as it is written: "
    "in YAML, write `!env NAME` for a variable's value, or `!file PATH` for a file's"
)

_PLACEHOLDER = re.compile(r"\$\{[A-Za-z_][^{}]*\}|\$?\{\{.*\}\}")


def is_placeholder(text: str) -> bool:
    """Whether `text` is `${NAME}` or `{{ name }}`, which other tools fill in."""
    return _PLACEHOLDER.fullmatch(text) is not None


def read_secret(tag: str, name: str, folder: Path) -> str:
    """A variable's value, or the text of a file without the end of its last line.

    Raises ValueError if there is none: an empty password is a secret that failed to arrive.
    """
    if tag == "!env":
        what, secret = f"the environment variable {quoted(name)}", os.environ.get(name)
        if secret is None:
            raise ValueError(f"!env: {what} is not set")
    else:
        what = f"the file {quoted(name)}"
        try:
            with open(folder / os.path.expanduser(name), encoding="utf-8-sig") as file:
                secret = file.read(MAX_SECRET_BYTES + 1).removesuffix("\n")
        except OSError as error:
            raise ValueError(f"!file: {what} can't be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ValueError(f"!file: {what} is not UTF-8 text") from None
        if len(secret) > MAX_SECRET_BYTES:
            raise ValueError(f"!file: {what} is larger than the limit of 1 MB")
    if not secret:
        raise ValueError(f"{tag}: {what} is empty")
    return secret
