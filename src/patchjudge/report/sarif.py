"""One judged change as SARIF 2.1.0, for code scanning and editors."""

import re
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from patchjudge.features import RULES
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.score import Verdict
from patchjudge.records.text import one_line
from patchjudge.report.account import Account

_LEVELS = {Severity.BLOCKER: "error", Severity.MAJOR: "warning", Severity.MINOR: "note"}


def as_sarif(account: Account) -> dict[str, Any]:
    """A waived finding is a result with a suppression."""
    score = account.score
    findings = list(score.findings)
    if score.cap and not any(finding.severity is Severity.BLOCKER for finding in findings):
        message = " ".join([f"{account.tests}.", *account.shown, *account.failing_tests])
        findings.insert(0, Finding(rule=score.cap.cause, severity=Severity.BLOCKER, message=message))
    waived = {waiver.finding: waiver.reason for waiver in score.waivers if waiver.granted}
    findings += waived
    rules = list(dict.fromkeys(finding.rule for finding in findings))
    # GitHub shows no result without a place, so one about the whole patch goes on its first file.
    anchor = next((file.path for file in account.diff.files), ".")
    run = {
        "tool": {"driver": {"name": "PatchJudge", "version": version("patchjudge"), "rules": list(map(_rule, rules))}},
        "invocations": [
            {"executionSuccessful": score.value is not None, "toolExecutionNotifications": _notifications(account)}
        ],
        "results": [_result(finding, rules.index(finding.rule), anchor, waived.get(finding)) for finding in findings],
        "properties": {name: value for name, value in account.result.row().items() if name != "findings"},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _notifications(account: Account) -> list[dict[str, Any]]:
    notes = {"error": account.score.summary()} if account.score.value is None else {}
    if account.score.verdict is Verdict.UNVERIFIED:
        notes["warning"] = f"Unverified. {account.verdict}"
    notes["note"] = " ".join([*account.shown, *account.caveats, *account.method])
    return [{"level": level, "message": _message(text)} for level, text in notes.items()]


def _rule(name: str) -> dict[str, Any]:
    title = name.replace("-", " ").capitalize()
    why = {"text": RULES[name].why if name in RULES else title}
    return {"id": name, "shortDescription": {"text": title}, "fullDescription": why, "help": why}


def _result(finding: Finding, rule: int, anchor: str, waived_because: str | None) -> dict[str, Any]:
    artifact = {"uri": quote(finding.path or anchor, errors="replace"), "uriBaseId": "%SRCROOT%"}
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "ruleIndex": rule,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.message),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": finding.line or 1}}}],
    }
    if waived_because is not None:
        result["suppressions"] = [{"kind": "inSource", "justification": one_line(waived_because)}]
    return result


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]\\]", r"\\\g<0>", one_line(text)))}
