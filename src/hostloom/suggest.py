"""The name that a misspelled one was most likely meant to be."""

from collections.abc import Collection, Iterable, Iterator

_MAX_COMPARISONS = 50_000


def closest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate most like `name`, other than `name` itself, if any is near enough."""
    from difflib import get_close_matches

    others = [candidate for candidate in candidates if candidate != name]
    # difflib rates a change of case, or a slip in a short name, as no match.
    found = (
        [other for other in others if other.lower() == name.lower()]
        or get_close_matches(name, others, n=1, cutoff=0.7)
        or [other for other in others if one_typo_apart(name, other)]
    )
    return min(found, default=None)


def one_typo_apart(key: str, name: str) -> bool:
    """Apart by case, or by one letter added, dropped, changed or swapped with the next."""
    key, name = key.lower(), name.lower()
    if min(len(key), len(name)) < 3:
        return key == name
    at = next((at for at, (a, b) in enumerate(zip(key, name, strict=False)) if a != b), None)
    if at is None:
        return abs(len(key) - len(name)) <= 1
    key, name = key[at:], name[at:]
    return key[1:] in (name, name[1:]) or name[1:] == key or key[1::-1] + key[2:] == name


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """What to append to a message about `name`: " (did you mean 'x'?)", or nothing."""
    found = closest(name, candidates)
    return "" if found is None else f" (did you mean {found!r}?)"


def hints(names: Iterable[str], candidates: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each name, sorted, with its `did_you_mean`.

    Each costs a pass over the candidates, so of thousands against thousands only the first get one.
    """
    for place, name in enumerate(sorted(names)):
        affordable = place * len(candidates) <= _MAX_COMPARISONS
        yield name, did_you_mean(name, candidates) if affordable else ""
