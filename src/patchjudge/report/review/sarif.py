"""A review as SARIF 2.1.0, for code scanning and editors."""

import re
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from patchjudge.features import RULES
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.run import Result
from patchjudge.records.score import Verdict
from patchjudge.records.text import one_line
from patchjudge.report.review import facts

_LEVELS = {Severity.BLOCKER: "error", Severity.MAJOR: "warning", Severity.MINOR: "note"}


def as_sarif(result: Result) -> dict[str, Any]:
    score = facts.score_of(result)
    findings = list(score.findings)
    if score.cap and score.cap.cause not in {finding.rule for finding in findings}:
        message = " ".join([f"Tests: {facts.tests(result)}.", *facts.test_details(result)])
        findings.insert(0, Finding(rule=score.cap.cause, severity=Severity.BLOCKER, message=message))
    rules = list(dict.fromkeys(finding.rule for finding in findings))
    # GitHub shows no result without a place, so one about the whole patch goes on its first file.
    anchor = next((file.path for file in facts.diff_of(result).files), ".")
    notes = [{"level": "error", "message": _message(score.summary())}] if score.value is None else []
    ran = " ".join([facts.ran(result), *(f"{detail}." for detail in facts.check_details(result))])
    if score.verdict is Verdict.UNVERIFIED:
        notes.append({"level": "warning", "message": _message(f"Unverified: {facts.MEANINGS[score.verdict]}.")})
    notes.append({"level": "note", "message": _message(ran)})
    run = {
        "tool": {"driver": {"name": "PatchJudge", "version": version("patchjudge"), "rules": list(map(_rule, rules))}},
        "invocations": [{"executionSuccessful": score.value is not None, "toolExecutionNotifications": notes}],
        "results": [_result(finding, rules.index(finding.rule), anchor) for finding in findings],
        "properties": {name: value for name, value in result.row().items() if name != "findings"},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(name: str) -> dict[str, Any]:
    title = name.replace("-", " ").capitalize()
    why = {"text": RULES[name].why if name in RULES else title}
    return {"id": name, "shortDescription": {"text": title}, "fullDescription": why, "help": why}


def _result(finding: Finding, rule: int, anchor: str) -> dict[str, Any]:
    artifact = {"uri": quote(finding.path or anchor, errors="replace"), "uriBaseId": "%SRCROOT%"}
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.message),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": finding.line or 1}}}],
    }


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]\\]", r"\\\g<0>", one_line(text)))}
