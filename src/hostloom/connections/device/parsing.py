"""A command's output as rows, through TextFSM."""

import io
import os
from pathlib import Path
from typing import Any

from textfsm import TextFSM, TextFSMError, TextFSMTemplateError

from hostloom.connections.errors import ParseError

Rows = list[dict[str, Any]]


def read_template(template: str | os.PathLike[str]) -> TextFSM:
    """A template of the user's: a file's path, or its text, which has several lines."""
    is_text = isinstance(template, str) and "\n" in template
    try:
        text = str(template) if is_text else Path(template).read_text(encoding="utf-8-sig")
        return TextFSM(io.StringIO(text.removeprefix("\ufeff").lstrip(), newline=None))
    except (TextFSMTemplateError, UnicodeError) as error:
        what = "the template" if is_text else os.fspath(template)
        raise ParseError(f"{what} is not a TextFSM template in UTF-8: {error}") from None


def rows(
    platform: str, command: str, output: str, template: TextFSM | None, allow_empty: bool
) -> Rows:
    """By `template`, or else by the one that ntc-templates has for the command."""
    from ntc_templates.parse import ParsingException, parse_output

    where = f"{command.strip()!r} on {platform}"
    try:
        if template is None:
            found: Rows = parse_output(platform, command.strip(), output)
        else:
            names = [name.lower() for name in template.header]
            found = [dict(zip(names, row, strict=True)) for row in template.ParseText(output)]
    except ParsingException:
        raise ParseError(
            f"ntc-templates has no template for {where}; pass your own as template="
        ) from None
    except TextFSMError:  # its text quotes the output, which may hold a secret
        raise ParseError(f"the template for {where} does not fit the output") from None
    if not found and not allow_empty:
        raise ParseError(
            f"the template for {where} found no row; pass allow_empty=True if there may be none"
        )
    return found
