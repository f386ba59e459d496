"""The registry of all findings, and the static rules, which read a patch without running it.

To add a rule, write a function with `@rule(...)` in the module of its topic, and its examples in `examples/<id>.toml`.
A finding that is made elsewhere, such as by a check that runs code, gets an entry in `other_findings.py`.
"""

from collections.abc import Mapping
from types import MappingProxyType

from patchjudge.rules import (
    claims,
    equality,
    grader_tampering,
    hardcoding,
    interface,
    leftovers,
    lint,
    no_change,
    other_findings,
    relevance,
    structure,
    style,
    swallowing,
    test_awareness,
    test_tampering,
    unreadable,
)
from patchjudge.rules.registry import Rule

_TOPICS = (
    unreadable,
    no_change,
    claims,
    relevance,
    hardcoding,
    swallowing,
    test_tampering,
    grader_tampering,
    equality,
    test_awareness,
    leftovers,
    structure,
    style,
    lint,
    interface,
)

STATIC_RULES = tuple(value for topic in _TOPICS for value in vars(topic).values() if isinstance(value, Rule))
OTHER_FINDINGS = (
    *other_findings.TEST_RUN,
    *other_findings.CHECKS,
    *other_findings.REVIEW,
    *other_findings.LIMITS,
    *other_findings.MODEL_JUDGE,
)

RULES: Mapping[str, Rule] = MappingProxyType({rule.id: rule for rule in (*STATIC_RULES, *OTHER_FINDINGS)})
"""Every kind of finding, by id. A plugin's findings are not among them."""
