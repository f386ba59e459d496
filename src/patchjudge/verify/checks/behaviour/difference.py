"""What it means that three versions did not do the same. When in doubt, nothing."""

from typing import Any

from patchjudge.code.python import statements
from patchjudge.code.trees import shape
from patchjudge.verify.checks.behaviour.probing import Seen

CHANGED, INCOMPLETE = "changed-behaviour", "incomplete-fix"
_SHOWN = 160


def is_telling(reference: Seen) -> bool:
    """A result, or a deliberate refusal. A patch is free to do what the reference has not implemented."""
    return "value" in reference or (reference.get("meant", False) and "NotImplementedError" not in reference["raises"])


def differs(reference: Seen, patched: Seen) -> bool:
    both_refuse = reference.get("meant") and patched.get("meant")
    return is_telling(reference) and _ran(patched) and not both_refuse and not agree(reference, patched)


def rule_for(base: Seen, reference: Seen, patched: Seen) -> str | None:
    if not (differs(reference, patched) and _ran(base)):
        return None
    if agree(base, reference):
        return CHANGED if "value" in reference or ("value" in patched and base["meant"]) else None
    if agree(base, patched):
        both_raise = "raises" in reference and "raises" in patched
        return None if both_raise or _is_laid_out_anew(patched.get("value"), reference.get("value")) else INCOMPLETE
    if "raises" in reference:
        return None
    # Where both changed a result, each may have chosen its own words or form. A number has only one.
    return INCOMPLETE if "raises" in patched or all(_is_plain(each["value"]) for each in (reference, patched)) else None


def agree(one: Seen, other: Seen) -> bool:
    if "raises" in one and "raises" in other:
        return one["raises"][0] in other["raises"] or other["raises"][0] in one["raises"]
    if "value" not in one or "value" not in other:
        return False
    arguments = (one["arguments"].get(name) == other["arguments"].get(name) for name in altered(one, other))
    # A library's own `true` and Python's, for instance.
    look_alike = one["shown"] == other["shown"]
    return (look_alike or one["value"] == other["value"]) and all(arguments)


def altered(*seen: Seen) -> list[str]:
    """The arguments that any version changed."""
    return sorted({name for each in seen for name in each.get("altered", ())})


def told(seen: Seen, names: list[str], alike: int) -> str:
    """`alike` characters at the start of the result are the same in the one that it is set against."""
    if "raises" in seen:
        return f"raises {seen['raises'][0]}"
    effects = (
        f" and leaves `{name}` " + (f"as `{short(seen['altered'][name])}`" if name in seen["altered"] else "alone")
        for name in names
    )
    skipped = alike - _SHOWN // 4 if _SHOWN // 2 < alike < len(seen["shown"]) > _SHOWN else 0
    return f"gives `{short('...' * bool(skipped) + seen['shown'][skipped:])}`" + "".join(effects)


def short(text: str) -> str:
    line = " ".join(text.split("\n"))
    return line if len(line) <= _SHOWN else f"{line[: _SHOWN - 3]}..."


def _ran(seen: Seen) -> bool:
    return "raises" in seen or "value" in seen


def _is_laid_out_anew(one: Any, other: Any) -> bool:
    """Generated code that means the same. A patch need not follow the reference's commas."""
    trees = [shape(*statements(text)) for text in (one, other) if isinstance(text, str) and "(" in text]
    return one != other and len(trees) == 2 and trees[0] == trees[1] != ()


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, dict) and "number" in value)
