"""A digest of a node's code, so that a job doesn't resume after an edit without being told to.

It reads source where the cache reads live objects: it must hold across versions of Python, and
must not move when a run alters its module's state.
"""

from __future__ import annotations

import ast
import hashlib
import inspect
import json
import linecache
import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import resolve_name

from hostloom.graph.node import Node
from hostloom.job.journal.digests import canonical
from hostloom.job.journal.edits.reach import Scope, reach
from hostloom.job.planning.roles import change_of
from hostloom.usercode import is_users_file, is_users_module

_MUTATORS = {"add", "append", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"}
_READERS = {"open", "read_bytes", "read_text"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Sources:
    """The user's source files, each parsed once."""

    def __init__(self) -> None:
        self._tree = cache(self._parse)
        self._definitions = cache(self._index)
        self._bindings: dict[str, dict[str, list[ast.stmt]]] = {}

    def digest(self, node: Node, with_data: bool = False) -> str:
        """Covers a node, its undo, their decorators, and the definitions and constants that those
        name, in any of the user's modules. Comments, docstrings and layout play no part.

        `with_data` adds the value of each constant that its module reads from a file.
        """
        change = change_of(node)
        texts = {canonical(node.function.keywords)} if isinstance(node.function, partial) else set()
        statements: list[tuple[ast.stmt, Scope]] = []
        names: list[tuple[str, Scope]] = []
        for function, references in reach(node.origin, change and change.undo).items():
            code = function.__code__
            if definition := self._definitions(code.co_filename).get(code.co_firstlineno):
                statements.append((definition, function.__globals__))
            elif not linecache.getlines(code.co_filename):  # as in an interactive session
                constants = [item for item in code.co_consts if not inspect.iscode(item)]
                texts.add(canonical([code.co_code, code.co_names, constants]))
            for scope, name, value in references:
                if scope is not None and is_users_file(scope.get("__file__") or ""):
                    names.append((name, scope))
                elif scope is None and isinstance(value, str | int | float | tuple | frozenset):
                    texts.add(f"{name} = {canonical(value)}")
        seen = set()
        while statements or names:
            if statements:
                statement, scope = statements.pop()
                texts.add(ast.unparse(statement))
                names += _names_read(statement, scope)
                continue
            name, scope = names.pop()
            if (name, id(scope)) not in seen:
                seen.add((name, id(scope)))
                bound = self._bound(scope)
                for binding in (*bound.get(name, ()), *bound.get("*", ())):
                    if isinstance(binding, ast.ImportFrom):
                        names += _imported(binding, name, scope)
                    else:
                        statements.append((binding, scope))
                        if with_data and _reads_file(binding):
                            texts.add(f"{name} = {_data_in(scope.get(name))}")
        return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()

    def _parse(self, file: str) -> ast.Module:
        linecache.checkcache(file)
        tree = ast.parse("".join(linecache.getlines(file)))
        for part in ast.walk(tree):
            if isinstance(part, _DEFINITIONS) and ast.get_docstring(part) is not None:
                del part.body[0]
        return tree

    def _index(self, file: str) -> dict[int, ast.stmt]:
        """A file's definitions, by the line that their code begins on."""
        found = (part for part in ast.walk(self._tree(file)) if isinstance(part, _DEFINITIONS))
        return {(*part.decorator_list, part)[0].lineno: part for part in found}

    def _bound(self, scope: Scope) -> dict[str, list[ast.stmt]]:
        """A module's top-level statements, by each name that they define or alter."""
        file = scope.get("__file__") or ""
        if file not in self._bindings:
            bindings = self._bindings[file] = {}
            for statement in self._tree(file).body if file.endswith(".py") else ():
                inner = () if isinstance(statement, _DEFINITIONS) else ast.walk(statement)
                imports = [part for part in inner if isinstance(part, ast.ImportFrom)]
                for binding in dict.fromkeys([statement, *imports]):
                    for name in _names_bound(binding):
                        bindings.setdefault(name, []).append(binding)
        return self._bindings[file]


def _reads_file(statement: ast.stmt) -> bool:
    parts = () if isinstance(statement, _DEFINITIONS) else ast.walk(statement)
    called = (ast.unparse(part.func) for part in parts if isinstance(part, ast.Call))
    return any(name.rpartition(".")[2] in _READERS for name in called)


def _data_in(value: object) -> str:
    return canonical(value) if isinstance(value, str | bytes | list | tuple | dict) else ""


def _names_bound(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, _DEFINITIONS):
        yield statement.name
    elif isinstance(statement, ast.ImportFrom):
        yield from (alias.asname or alias.name for alias in statement.names)
    elif not ast.unparse(statement).startswith("if __name__"):
        for part in ast.walk(statement):
            if isinstance(part, _DEFINITIONS):
                yield part.name
            elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                yield part.id
            elif isinstance(part, ast.Subscript | ast.Attribute) and isinstance(
                part.ctx, ast.Store
            ):
                yield ast.unparse(part.value)  # SERVERS[0] = ...
            elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
                owner, _, method = ast.unparse(part.value.func).rpartition(".")
                if method in _MUTATORS:
                    yield owner.partition(".")[0]  # SERVERS.append(...)


def _names_read(statement: ast.stmt, scope: Scope) -> Iterator[tuple[str, Scope]]:
    """Each name that a statement reads from outside itself, with the module that has it."""
    parts = list(ast.walk(statement))
    own = {part.arg for part in parts if isinstance(part, ast.arg)}
    own |= {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
    for part in parts:
        if isinstance(part, ast.Name) and part.id not in own:
            yield part.id, scope
        elif isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
            yield from _in_module(scope.get(part.value.id), part.attr)


def _imported(statement: ast.ImportFrom, name: str, scope: Scope) -> list[tuple[str, Scope]]:
    origin = "." * statement.level + (statement.module or "")
    module = sys.modules.get(resolve_name(origin, scope.get("__package__")))
    originals = [alias.name for alias in statement.names if name in (alias.asname, alias.name)]
    return _in_module(module, originals[0] if originals else name)


def _in_module(module: object, name: str) -> list[tuple[str, Scope]]:
    return [(name, vars(module))] if is_users_module(module) else []
