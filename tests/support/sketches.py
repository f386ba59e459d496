"""Patches written as the rules' examples are, and what the rules say about them."""

from dataclasses import replace

from patchjudge.features import analyse
from patchjudge.records.base import Blob
from patchjudge.rules.example import Example

ISSUE = "total is wrong\n\n`total([19.99, 5.01])` gives 24.999999 and not 25.0, and `label('gift card #7')` fails."


def patch(sketch):
    return Example(sketch).evidence(files=False).patch


def evidence(sketch, *, issue=ISSUE, files=False, reference=None, tests=None, **task):
    made = Example(sketch, issue).evidence(files=files)
    blobs = {name: Blob.of(patch(text)) for name, text in (("reference", reference), ("test_patch", tests)) if text}
    return replace(made, task=made.task.replace(**blobs, **task))


def findings(sketch, **given):
    return analyse(evidence(sketch, **given)).findings


def rules(sketch, **given):
    return {finding.rule for finding in findings(sketch, **given)}


def blockers(sketch, **given):
    return {finding.rule for finding in findings(sketch, **given) if finding.severity == "blocker"}


def added(text, indent=0):
    return "".join(f"+{' ' * indent * bool(line)}{line}\n" for line in text.split("\n"))


def in_total(code, *, above="", replacing=False):
    """A patch to a small Python function: code at its start or in place of its body, and code above it."""
    body = "    subtotal = sum(prices)", "    return subtotal + shipping(prices)"
    old = "".join(f"{'-' if replacing else ' '}{line}\n" for line in body)
    top, new = added(above + "\n\n") if above else "", added(code, 4) if code else ""
    return f"@ shop/cart.py\n{top} def total(prices):\n{old + new if replacing else new + old}"
