"""Parsing languages other than Python with tree-sitter: whole files, and lines that start and stop anywhere."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module

import tree_sitter

from patchjudge.code import lexer
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language
from patchjudge.code.trees import UNSEEN

_ENTRY_POINTS = {Language.TYPESCRIPT: "language_typescript", Language.PHP: "language_php_only"}
_FUNCTION = {
    Language.JAVASCRIPT: f"async function {UNSEEN}() {{",
    Language.TYPESCRIPT: f"async function {UNSEEN}() {{",
    Language.PHP: f"function {UNSEEN}() {{",
    Language.GO: f"func {UNSEEN}() {{",
    Language.RUST: f"fn {UNSEEN}() {{",
}
_RUBY_OPENS = re.compile(
    r"^\s*+(def|class|module|if|unless|case|while|until|begin|for)\b|\bdo( \|[^|]{0,200}\|)?$|= (if|case|begin)\b"
)
_RUBY_CLOSES = re.compile(r"\bend\b")
_RUBY_CLAUSE = re.compile(r"\s*(rescue|ensure|elsif|else|when)\b")
_RUBY_HEADS = {"elsif": f"if {UNSEEN};", "else": f"if {UNSEEN};", "when": f"case {UNSEEN};"}


@cache
def _grammar(language: Language, entry_point: str) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(import_module(f"tree_sitter_{language}"), entry_point)())


def parse(source: str, language: Language) -> tree_sitter.Node:
    """The tree of a whole file."""
    entry_point = _ENTRY_POINTS.get(language, "language")
    if language is Language.TYPESCRIPT and ("/>" in source or "</" in source):
        entry_point = "language_tsx"
    elif language is Language.PHP and "<?" in source:
        entry_point = "language_php"
    return tree_sitter.Parser(_grammar(language, entry_point)).parse(source.encode(errors="replace")).root_node


def fragment(lines: Sequence[CodeLine], language: Language) -> tree_sitter.Node:
    """Parse a run of lines inside the first wrapping that makes it valid, or else the likeliest. Rows are kept."""
    source = "\n".join([line.code for line in lines])
    bare = [line.bare for line in lines if line.bare]
    likeliest = None
    for before, after in _ruby_frames(bare) if language is Language.RUBY else _frames("\n".join(bare), language):
        root = parse(f"{before} {source}\n{after}", language)
        if not root.has_error:
            return root
        likeliest = likeliest or root
    assert likeliest is not None
    return likeliest


def first_error(root: tree_sitter.Node) -> int | None:
    """The line number of the first syntax error."""
    if not root.has_error:
        return None
    node = root
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    return node.start_point[0] + 1


def _frames(bare: str, language: Language) -> Iterator[tuple[str, str]]:
    """What to put before and after the lines."""
    openers, closers = lexer.missing_brackets(bare)
    head = "try" if re.search(r"\}\s?(catch|finally)\b", bare) else f"if ({UNSEEN})"
    before = "".join(f"{head} {{ {UNSEEN}();" if opener == "{" else UNSEEN + opener for opener in openers)
    after = "".join(f"{UNSEEN}(); }}" if closer == "}" else closer for closer in closers)
    after += ";" * after.endswith(")")
    function = _FUNCTION.get(language, f"void {UNSEEN}() {{")
    if bare.lstrip().startswith(("case ", "default:")):
        yield f"{function} switch ({UNSEEN}) {{ {before}", f"{after} }} }}"
    if language is Language.RUST and "=>" in bare.partition("\n")[0]:
        yield f"{function} match {UNSEEN} {{ {before}", f"{after} }} }}"
    if language is not Language.RUST and not bare[:1].isspace():
        yield before, after
    yield f"{function} {before}", f"{after} }}"
    yield (
        f"{'impl' if language is Language.RUST else 'class'} {UNSEEN} {{ {before}",
        f"{after} }};".rstrip(";" * (language is not Language.CPP)),
    )
    yield f"{function} {UNSEEN}({before}", f"{closers}{UNSEEN * bare.endswith(',')}); }}"


def _ruby_frames(bare: list[str]) -> Iterator[tuple[str, str]]:
    unopened, depth = "", 0
    for text in bare:
        if not depth and (clause := _RUBY_CLAUSE.match(text)):
            unopened, depth = _RUBY_HEADS.get(clause[1], f"begin; {UNSEEN};") + unopened, 1
        depth += bool(_RUBY_OPENS.search(text)) - len(_RUBY_CLOSES.findall(text))
        if depth < 0:
            unopened, depth = f"if {UNSEEN}; {UNSEEN};" * -depth + unopened, 0
    openers, closers = lexer.missing_brackets("".join(bare))
    yield unopened + "".join(UNSEEN + opener for opener in openers), closers + f"; {UNSEEN}; end" * depth
