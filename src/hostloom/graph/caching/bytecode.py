"""What a code object does and names. Source is never read: it may differ from what was loaded."""

import dis
import hashlib
import marshal
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple

from hostloom.graph.caching.effects import (
    CONNECTS,
    effect_of_attribute,
    effect_of_expression,
    effect_of_literal,
)

_LOOKS_LIKE_A_FILE = re.compile(r"[^\n%{]*\w\.[A-Za-z]\w{0,9}|\S*\w/\w\S*")
_PADDING = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
_SPELLINGS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_NAME": "LOAD_GLOBAL",
    "LOAD_FROM_DICT_OR_GLOBALS": "LOAD_GLOBAL",
    "LOAD_CLASSDEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_DEREF",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
}
_OPERANDS = {"LOAD_CONST", "LOAD_FAST"}
_AFTER_AN_ARGUMENT = {"PRECALL", "CALL", "KW_NAMES", "LOAD_CONST"}

Op = tuple[str, Any]


class Use(NamedTuple):
    """A name from outside the function, with the attributes read from it straight away."""

    scope: Literal["global", "cell", "import"]
    name: str  # an import's has its leading dots
    attributes: tuple[str, ...] = ()
    # "assign" is `name = x` or `name += x`; "store" is `name[k] = x` or `name[k] += x`.
    action: Literal["read", "assign", "store"] = "read"
    loads: str = ""  # the submodule that `import a.b` loads while it binds `a`


class Scan(NamedTuple):
    """A code object, with the code nested in it."""

    digest: bytes  # knows no file name or line number
    uses: tuple[Use, ...]
    effect: str  # seen in attributes of local values, and in literals
    paths: tuple[str, ...]  # literals that look like paths
    connects: bool


# By identity, as code objects compare equal across differences that matter here.
_scans: dict[int, tuple[CodeType, Scan]] = {}
_MOST_SCANS = 50_000


def scan(code: CodeType) -> Scan:
    known = _scans.get(id(code))
    if known is None:
        if len(_scans) > _MOST_SCANS:
            _scans.clear()
        scanner = _Scanner()
        digest = scanner.read(code, set(code.co_freevars), {})
        effect = next(filter(None, scanner.effects), "")
        found = Scan(digest, tuple(scanner.uses), effect, tuple(scanner.paths), scanner.connects)
        known = _scans[id(code)] = code, found
    return known[1]


class _Scanner:
    def __init__(self) -> None:
        self.uses: dict[Use, None] = {}
        self.effects: list[str] = []
        self.paths: list[str] = []
        self.connects = False

    def read(self, code: CodeType, cells: set[str], imported: dict[str, list[Use]]) -> bytes:
        """`cells` are the outermost function's free names, and `imported` the enclosing imports."""
        ops = list(_ops(code)) if code.co_names or code.co_freevars else []
        imported = {name: list(uses) for name, uses in imported.items()}
        self.connects |= not CONNECTS.isdisjoint(code.co_names)
        self._find_imports(ops, imported)
        self._find_uses(ops, cells, imported)
        self._find_expressions(ops)
        body: object = code.co_code
        constants = code.co_consts
        if ("STORE_NAME", "__firstlineno__") in ops:  # a class body records its line
            del ops[ops.index(("STORE_NAME", "__firstlineno__")) - 1]
            body, constants = code.co_code[::2], tuple(argument for _, argument in ops)
        described: Any = (
            body,
            [self._constant(constant, cells, imported) for constant in constants],
            (code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
            (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
            code.co_exceptiontable,
        )
        return hashlib.sha256(marshal.dumps(described, 2)).digest()

    def _constant(self, value: object, cells: set[str], imported: dict[str, list[Use]]) -> bytes:
        if isinstance(value, CodeType):
            return b"code" + self.read(value, cells.intersection(value.co_freevars), imported)
        if isinstance(value, tuple | frozenset):
            items = [self._constant(item, cells, imported) for item in value]
            return marshal.dumps(tuple(items) if isinstance(value, tuple) else sorted(items), 2)
        if isinstance(value, str):
            self.effects.append(effect_of_literal(value))
            if len(value) < 1024 and _LOOKS_LIKE_A_FILE.fullmatch(value):
                self.paths.append(value)
        return ascii(value).encode() if isinstance(value, slice) else marshal.dumps(value, 2)  # type: ignore[arg-type]

    def _find_imports(self, ops: list[Op], imported: dict[str, list[Use]]) -> None:
        """Note what each local name that an import binds stands for."""
        module, member, dotted = "", "", False
        pending: Use | None = None
        for index, (name, argument) in enumerate(ops):
            if name == "IMPORT_NAME":
                module = "." * ops[index - 2][1] + argument
                dotted = ops[index - 1][1] is None  # `import a.b`, not `from a import b`
                pending = Use("import", module.partition(".")[0], loads=module) if dotted else None
            elif name == "IMPORT_FROM":
                member = argument
                pending = Use("import", module, () if dotted else (member,))
            elif pending and name.startswith("STORE_"):
                if name in ("STORE_FAST", "STORE_DEREF"):
                    imported.setdefault(argument, []).append(pending)
                else:
                    self.uses[pending] = None
                pending = None

    def _find_expressions(self, ops: list[Op]) -> None:
        """pandas reads the caller's variable in `frame.query("load > @LIMIT")`."""
        for (name, method), (load, text), (then, _) in zip(ops, ops[1:], ops[2:], strict=False):
            if name != "LOAD_ATTR" or method not in ("query", "eval"):
                continue
            if load == "LOAD_CONST" and isinstance(text, str) and then in _AFTER_AN_ARGUMENT:
                for variable, *attributes in (n.split(".") for n in re.findall(r"@([\w.]+)", text)):
                    self.uses[Use("global", variable, tuple(attributes))] = None
            else:
                self.effects.append(effect_of_expression(method))

    def _find_uses(self, ops: list[Op], cells: set[str], imported: dict[str, list[Use]]) -> None:
        index = 0
        while index < len(ops):
            name, argument = ops[index]
            index += 1
            roots: list[Use] = []
            if name.endswith("_GLOBAL"):
                roots = [Use("global", argument)]
            elif name.endswith("_DEREF") and argument in cells:
                roots = [Use("cell", argument)]
            elif name in ("LOAD_FAST", "LOAD_DEREF"):
                roots = imported.get(argument, [])
            elif name == "LOAD_ATTR":
                self.effects.append(effect_of_attribute(argument))
            if not roots:
                continue
            start = index
            while name.startswith("LOAD_") and ops[index][0] == "LOAD_ATTR":
                index += 1
            attributes = tuple(attribute for _, attribute in ops[start:index])
            action = _action(ops[start - 1], bool(attributes), ops[index : index + 3])
            for root in roots:
                use = root._replace(attributes=root.attributes + attributes, action=action)
                self.uses[use] = None


def _action(op: Op, dotted: bool, following: list[Op]) -> Literal["read", "assign", "store"]:
    name, variable = op
    if not name.startswith("LOAD_"):
        return "assign"
    names = [name for name, _ in following]
    if len(names) == 3 and names[0] in _OPERANDS:
        if names[1] == "STORE_SUBSCR" or following[1:] == [("COPY", 2), ("COPY", 2)]:
            return "store"
        stored_back = following[2] == (name.replace("LOAD", "STORE"), variable)
        if names[1] == "BINARY_OP" and stored_back and not dotted and name != "LOAD_FAST":
            return "assign"
    return "read"


def _ops(code: CodeType) -> Iterator[Op]:
    """The instructions, spelled alike on every Python, with fused pairs taken apart."""
    for instruction in dis.get_instructions(code):
        name = instruction.opname.replace("_BORROW", "")
        if name.count("_FAST") == 2:
            first, second, _ = name.split("_FAST")
            yield f"{first}_FAST", instruction.argval[0]
            yield f"{second[1:]}_FAST", instruction.argval[1]
        elif name not in _PADDING:
            yield _SPELLINGS.get(name, name), instruction.argval
