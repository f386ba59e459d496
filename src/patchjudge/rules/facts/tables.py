"""Whole functions that are nothing but a list of inputs and their answers."""

import ast

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.patterns import words
from patchjudge.rules.context import PatchContext
from patchjudge.rules.facts.cases import Case, cases
from patchjudge.rules.facts.effect import Ignored, has_effect
from patchjudge.rules.facts.particular import is_odd

_WORK = (ast.For, ast.While, ast.AugAssign, ast.With, ast.Await)
_RESHAPES = words("""
    tuple list str repr len sorted frozenset set map int float round isinstance dumps stringify
    get items index strip lower upper join startswith endswith replace split
    ValueError NotImplementedError KeyError Exception Error
""")
_VOCABULARY = 9
_MOST_FUNCTIONS = 5


def answer_table(subject: PatchContext, change: FileChange) -> trees.Function | None:
    """A function that is all that the patch does, and never works on its arguments: it only recognises them."""
    functions = [node for node in change.added.find(*trees.FUNCTIONS) if node.name and not node.decorator_list]
    if len(functions) > _MOST_FUNCTIONS:
        return None
    found = next((function for function in functions if _only_recognises(subject, change, function)), None)
    if found is None:
        return None
    helpers = [function for function in functions if function.name in trees.names(found)]
    globals_ = [node for node in change.added.find(ast.Assign, *trees.IMPORTS) if change.added.parent(node) is None]
    spans = map(trees.span, [found, *helpers, *globals_])
    return None if has_effect(subject, {change: Ignored.spanning(spans)}) else found


def _only_recognises(subject: PatchContext, change: FileChange, function: trees.Function) -> bool:
    inputs = set(trees.parameters(function)) - {"self", "cls"}
    if not inputs or not function.body or trees.unseen(function.body[-1]):
        return False
    first, last = trees.span(function)
    own = [
        case
        for case in cases(subject)[change]
        if case.answer is not None
        and (case.table or first <= case.node.lineno <= last)
        and not all(pin.partial for pin in case.pins)
    ]
    if own:
        return not _is_vocabulary(subject, own) and (_lists_inputs(own) or not _computes(function, inputs))
    # A method may well answer with a constant, for its class. A free function that does has no use for arguments.
    free = change.added.at[function.lineno].indent == 0 and function.name not in subject.brief.accepted
    returns = isinstance(function.body[-1], ast.Return) and not _computes(function, trees.names(*function.body))
    return free and returns and not inputs & trees.names(*function.body)


def _lists_inputs(own: list[Case]) -> bool:
    """Several whole inputs are spelled out, so any work beside them is only a fallback."""
    whole = [case for case in own if not case.table and (case.pins[0].compound or _pins_numbers(case))]
    members = [value for case in own if isinstance(case.node, ast.Return) for value in case.pins[0].values]
    return len(whole) > 1 or sum(isinstance(value, str) and is_odd(value) for value in members) > 1


def _pins_numbers(case: Case) -> bool:
    values = [value for pin in case.pins for value in pin.values]
    return len(case.pins) > 1 and all(isinstance(value, int) and value > 1 for value in values)


def _is_vocabulary(subject: PatchContext, own: list[Case]) -> bool:
    """A mapping that the domain defines, such as month names, or a plain test such as `x == 0`."""
    if all(isinstance(case.node, ast.Return) for case in own):
        values = [value for case in own for pin in case.pins for value in pin.values]
        return len(values) < 2 or all(
            isinstance(value, str) and value.isalpha() and value in subject.brief.issue for value in values
        )
    if any(pin.compound for case in own for pin in case.pins):
        return False
    accepted = subject.brief.accepted
    return (len(own) >= _VOCABULARY and all(case.table for case in own)) or all(
        accepted and str(value) in accepted for case in own for value in case.pins[0].values
    )


def _computes(function: trees.Function, inputs: set[str]) -> bool:
    tainted = set(inputs)
    for node in trees.walk(*function.body):
        if isinstance(node, _WORK):
            return True
        if isinstance(node, ast.Assign) and tainted & trees.names(node.value):
            tainted |= trees.names(*node.targets)
        works = isinstance(node, ast.BinOp | ast.JoinedStr) or (
            isinstance(node, ast.Call) and trees.last_name(node) not in _RESHAPES
        )
        if works and tainted & trees.names(node):
            return True
    return False
