"""Small independent programs, cut out of a longer script: one expression, and only the statements that it needs."""

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from patchjudge.code.python import statements
from patchjudge.code.trees import Function

_MAX_STATEMENTS, _MAX_CHARACTERS = 25, 2000
_BUILTINS = frozenset(dir(builtins))
_DEFINES = Function | ast.ClassDef
_ABOUT_TESTING = ("assert", "raises", "warns", "print", "pprint", "skip", "xfail", "fail")


@dataclass(frozen=True, slots=True)
class Program:
    imports: tuple[str, ...]
    setup: str
    expression: str
    origin: "Program | None" = field(default=None, compare=False)
    """What it is a variation of."""
    odd: bool = field(default=False, compare=False)
    """Its text or its operands were shuffled, so nobody may ever give it."""

    @property
    def size(self) -> int:
        return len(self.setup) + len(self.expression)


@dataclass(frozen=True, slots=True)
class Step:
    node: ast.stmt
    binds: frozenset[str]
    alters: frozenset[str]
    reads: frozenset[str]

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)


def steps_of(body: Sequence[ast.stmt], package: str = "") -> list[Step]:
    """`package` is where relative imports start."""
    return [_step(part) for node in body for part in _taken_apart(node, package)]


def programs(script: list[Step], context: list[Step], entered: tuple[str, ...] = ()) -> Iterator[tuple[int, Program]]:
    """One for each expression that the script computes or checks, with its line. `context` is the module around it."""
    earlier = context.copy()
    for step in script:
        for expression in _subjects(step.node):
            if not _is_private(expression) and (program := _slice(expression, earlier, entered)):
                yield step.node.lineno, program
        if isinstance(step.node, ast.With):
            names = tuple(f"context_{len(entered) + number}" for number in range(len(step.node.items)))
            entering = steps_of(
                [node for pair in zip(names, step.node.items, strict=True) for node in _entering(*pair)]
            )
            yield from programs(steps_of(step.node.body), earlier + entering, entered + names)
        earlier.append(step)


def _entering(name: str, item: ast.withitem) -> list[ast.stmt]:
    """A program ends with its expression, so it never has to leave a `with`."""
    target = f"\n{ast.unparse(item.optional_vars)} = " if item.optional_vars else "\n"
    return statements(f"{name} = {ast.unparse(item.context_expr)}{target}{name}.__enter__()")


def _taken_apart(node: ast.stmt, package: str) -> Iterator[ast.stmt]:
    match node:
        case ast.Import(names):
            yield from (ast.copy_location(ast.Import([name]), node) for name in names)
        case ast.ImportFrom(module, names, level) if module != "__future__":
            start = package.rsplit(".", level - 1)[0] if level else ""
            absolute = ".".join(filter(None, (start, module)))
            yield from (ast.copy_location(ast.ImportFrom(absolute, [name], 0), node) for name in names if absolute)
        case ast.With(items, body) if all(_is_about_testing(item.context_expr) for item in items):
            yield from (part for inner in body for part in _taken_apart(inner, package))
        case ast.For(target, ast.List([first, *_]) | ast.Tuple([first, *_]), body):
            yield ast.copy_location(ast.Assign([target], first), node)
            yield from (part for inner in body for part in _taken_apart(inner, package))
        case _:
            yield node


def _step(node: ast.stmt) -> Step:
    if isinstance(node, ast.Import | ast.ImportFrom):
        name = node.names[0].asname or node.names[0].name.partition(".")[0]
        # `import a.b` adds to what `import a.c` bound.
        adds = isinstance(node, ast.Import) and not node.names[0].asname
        return Step(node, frozenset([name]), frozenset([name] * adds), frozenset())
    stored = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    if isinstance(node, _DEFINES):
        return Step(node, frozenset([node.name]), frozenset(), _free(node) - stored - {node.name})
    altered: set[str] = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Attribute | ast.Subscript) and not isinstance(each.ctx, ast.Load):
            altered |= _free(each.value)
        elif isinstance(each, ast.Expr) and isinstance(each.value, ast.Call) and not _is_about_testing(each.value):
            # A call whose result is dropped is made for what it does to its object or its arguments.
            altered |= _free(each.value.func) if isinstance(each.value.func, ast.Attribute) else set()
            altered |= {argument.id for argument in each.value.args if isinstance(argument, ast.Name)}
    reads = _free(node) | (stored if isinstance(node, ast.AugAssign) else set())
    return Step(
        node,
        frozenset(stored),
        frozenset(altered),
        reads if isinstance(node, ast.Assign | ast.AugAssign) else reads - stored,
    )


def _free(node: ast.AST) -> frozenset[str]:
    nodes = list(ast.walk(node))
    local = {each.arg for each in nodes if isinstance(each, ast.arg)}
    loops = (each.target for each in nodes if isinstance(each, ast.comprehension))
    local |= {each.id for target in loops for each in ast.walk(target) if isinstance(each, ast.Name)}
    return frozenset(each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)) - local


def _subjects(node: ast.AST) -> Iterator[ast.expr]:
    """What a statement computes, with the checking stripped off."""
    match node:
        case ast.Assert(inner) | ast.Expr(inner) | ast.Assign(value=inner) | ast.UnaryOp(ast.Not(), inner):
            yield from _subjects(inner)
        case ast.Lambda(body=inner):
            yield from _subjects(inner) if not node.args.args else ()
        case ast.Compare(left, _, others):
            yield from (subject for inner in (left, *others) for subject in _subjects(inner))
        case ast.BoolOp(values=parts):
            yield from (subject for inner in parts for subject in _subjects(inner))
        case ast.Call(args=parts) if _is_about_testing(node):
            yield from (subject for inner in parts for subject in _subjects(inner))
        case ast.Call() | ast.BinOp() | ast.Attribute() | ast.Subscript() | ast.UnaryOp() if _free(node):
            yield node


def _is_about_testing(node: ast.expr) -> bool:
    called = node.func if isinstance(node, ast.Call) else None
    return str(getattr(called, "attr", getattr(called, "id", ""))).startswith(_ABOUT_TESTING)


def _is_private(expression: ast.expr) -> bool:
    """Two right patches may divide the work among their helpers differently."""
    names = (getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(expression))
    return any(name.startswith("_") and not name.endswith("_") for name in names)


def _slice(expression: ast.expr, earlier: list[Step], entered: tuple[str, ...]) -> Program | None:
    """None if it is long, or needs what only a test runner gives, such as a fixture."""
    needed, kept = {*_free(expression), *entered}, list[Step]()
    for step in reversed(earlier):
        if not (needed.isdisjoint(step.binds) and needed.isdisjoint(step.alters)):
            kept.append(step)
            needed = (needed - (step.binds - step.alters)) | step.reads
            if len(kept) > _MAX_STATEMENTS:
                return None
    missing = needed - _BUILTINS - {name for step in kept if step.is_import for name in step.binds}
    stars = [step for step in earlier if "*" in step.binds] if missing else []
    if "self" in missing or (missing and not stars):
        return None
    steps = [*stars, *reversed(kept)]
    imports = tuple(dict.fromkeys(ast.unparse(step.node) for step in steps if step.is_import))
    setup = "\n".join(ast.unparse(step.node) for step in steps if not step.is_import)
    program = Program(imports, setup, ast.unparse(expression))
    return program if imports and program.size <= _MAX_CHARACTERS else None
