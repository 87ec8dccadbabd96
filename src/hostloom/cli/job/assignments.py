"""The values of `--set`, `--input` and `--override`."""

import json
from collections.abc import Sequence

from hostloom.cli.flags import pairs
from hostloom.cli.statuses import Refusal
from hostloom.graph.build.assemble import config_keys
from hostloom.graph.build.recipe import Recipe
from hostloom.job import Job
from hostloom.job.planning.convert import convert_text
from hostloom.suggest import did_you_mean


def settings_of(texts: Sequence[str]) -> dict[str, object]:
    """A `@config` key has no annotation, so its value is read as JSON, or else as text."""
    settings: dict[str, object] = {}
    for key, text in pairs("--set", texts).items():
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return settings


def check_settings(job: Job, recipe: Recipe) -> None:
    """Refuse a `--set` that would do nothing."""
    known = config_keys(recipe) | job.names
    for key in recipe.config:
        if key not in known:
            hint = did_you_mean(key, known)
            raise Refusal(f"--set {key}: no @config tests it, and no node reads it{hint}")


def values_of(job: Job, flag: str, texts: Sequence[str]) -> dict[str, object]:
    """Each value as the type that the job annotates its name with."""
    values, problems = {}, []
    for name, text in pairs(flag, texts).items():
        try:
            values[name] = convert_text(job.type_of(name), text)
        except ValueError as error:
            problems.append(f"{flag} {name}: {error}")
    if problems:
        raise Refusal("\n".join(problems))
    return values
