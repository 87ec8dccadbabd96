"""A digest of a change's code, so that a job doesn't resume with a different change.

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
from collections.abc import Callable, Iterator
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from hostloom.job.frames import is_users
from hostloom.job.journal.digests import canonical

_Scope = dict[str, Any]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Sources:
    """The user's source files, each parsed once."""

    def __init__(self) -> None:
        self._trees: dict[str, ast.Module] = {}
        self._bindings: dict[str, dict[str, list[ast.stmt]]] = {}

    def digest(self, *functions: Callable[..., object]) -> str:
        """Covers the functions, their decorators, and the definitions and constants that those
        name, in any of the user's modules. Comments, layout and line numbers play no part."""
        texts = set()
        statements: list[tuple[ast.stmt, _Scope]] = []
        for function in map(inspect.unwrap, functions):
            code = function.__code__
            found = [
                (part, function.__globals__)
                for part in ast.walk(self._tree(code.co_filename))
                if isinstance(part, _DEFINITIONS)
                and code.co_firstlineno == (*part.decorator_list, part)[0].lineno
            ]
            statements += found
            if not found:  # no source, as in an interactive session
                constants = [item for item in code.co_consts if not inspect.iscode(item)]
                texts.add(canonical([code.co_code, code.co_names, constants]))
        seen = set()
        while statements:
            statement, scope = statements.pop()
            texts.add(ast.unparse(statement))
            names = list(_names_read(statement, scope))
            while names:
                name, home = names.pop()
                if (name, id(home)) in seen:
                    continue
                seen.add((name, id(home)))
                for binding in self._bound(home).get(name, ()):
                    if isinstance(binding, ast.ImportFrom):
                        names += _imported(binding, name, home)
                    else:
                        statements.append((binding, home))
        return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()

    def _tree(self, file: str) -> ast.Module:
        if file not in self._trees:
            linecache.checkcache(file)
            self._trees[file] = ast.parse("".join(linecache.getlines(file)))
        return self._trees[file]

    def _bound(self, scope: _Scope) -> dict[str, list[ast.stmt]]:
        """A module's top-level statements, by each name that they define or alter."""
        file = scope.get("__file__") or ""
        if file not in self._bindings:
            bindings = self._bindings[file] = {}
            for statement in self._tree(file).body if file.endswith(".py") else ():
                for name in _names_bound(statement):
                    bindings.setdefault(name, []).append(statement)
        return self._bindings[file]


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
            elif isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
                yield ast.unparse(part.value)  # SERVERS[0] = ...
            elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
                yield ast.unparse(part.value.func).partition(".")[0]  # SERVERS.append(...)


def _names_read(statement: ast.stmt, scope: _Scope) -> Iterator[tuple[str, _Scope]]:
    """Each name that a statement reads from outside itself, with the module that has it."""
    parts = list(ast.walk(statement))
    own = {part.arg for part in parts if isinstance(part, ast.arg)}
    own |= {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
    for part in parts:
        if isinstance(part, ast.Name) and part.id not in own:
            yield part.id, scope
        elif isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
            yield from _in_module(scope.get(part.value.id), part.attr)


def _imported(statement: ast.ImportFrom, name: str, scope: _Scope) -> list[tuple[str, _Scope]]:
    origin = "." * statement.level + (statement.module or "")
    module = sys.modules.get(resolve_name(origin, scope.get("__package__")))
    originals = [alias.name for alias in statement.names if name in (alias.asname, alias.name)]
    return _in_module(module, originals[0])


def _in_module(module: object, name: str) -> list[tuple[str, _Scope]]:
    file = getattr(module, "__file__", None) if isinstance(module, ModuleType) else None
    return [(name, vars(module))] if file and is_users(file) else []
