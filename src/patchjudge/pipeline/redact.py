"""Keeping secrets out of a run's saved settings, and getting them back for `resume`."""

from collections.abc import Callable, Mapping
from typing import Any

from patchjudge.config import amend, load_settings
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.store import Run
from patchjudge.util.redact import HIDDEN, Secrets, holds_secret, redact, redact_url

_REFILLED: dict[str, Callable[[str], str]] = dict.fromkeys(("model_url", "judge_url", "agents"), redact_url)
"""A model's client fills these in again from its key's variable."""
_GIVEN_AGAIN: dict[str, Callable[[str], str]] = {
    "agent_command": redact,
    "environments": redact,
    "cluster": redact_url,
    "model_headers": redact,
    "judge_headers": redact,
    "model_extra_body": redact,
    "judge_extra_body": redact,
}
"""`resume` needs the user to give these again."""


def redacted_settings(settings: Settings) -> dict[str, Any]:
    """The settings that hold a secret, each without it."""
    redactors = _REFILLED | _GIVEN_AGAIN
    plain = settings.model_dump(mode="json", include=set(redactors))
    safe = {name: _redact_strings(value, redactors[name]) for name, value in plain.items()}
    if safe["agent_command"]:
        safe["agent_command"] = Secrets.of(settings).credentials(unless=str.isalpha).hide(safe["agent_command"])
    variables = (override["env"] for override in safe["environments"].values())
    for named in (*variables, safe["model_headers"], safe["judge_headers"]):
        named |= {name: HIDDEN for name, value in named.items() if _is_secret_by_name(name, value)}
    changed = {name: value for name, value in safe.items() if value != plain[name]}
    return {name: value for name, value in amend(settings, changed) if name in changed} if changed else {}


def still_redacted(run: Run, settings: Settings) -> list[str]:
    """The settings that the last command saved without their secret, and that have not changed since."""
    earlier = run.launches[-1].withheld if run.launches else ()
    return [name for name in earlier if getattr(settings, name) == getattr(run.settings, name)]


def restore_settings(run: Run, changes: Mapping[str, Any]) -> Settings:
    """The saved settings with the caller's changes. Today's settings supply a secret only where all else matches."""
    found = {}
    for name in sorted((_GIVEN_AGAIN.keys() - changes.keys()).intersection(run.launches[-1].withheld)):
        today = load_settings()
        if redacted_settings(today).get(name) != redacted_settings(run.settings).get(name, getattr(run.settings, name)):
            raise InputError(f"The setting {name} held a secret, so it was not saved. Give it again, with --set.")
        found[name] = getattr(today, name)
    return amend(run.settings, {**found, **changes})


def _is_secret_by_name(name: str, value: str) -> bool:
    """Whether the value is still there, and the name of its variable shows that it is a secret."""
    return HIDDEN not in value and holds_secret(name, value)


def _redact_strings(value: Any, hide: Callable[[str], str]) -> Any:
    match value:
        case str():
            return hide(value)
        case list():
            return [_redact_strings(each, hide) for each in value]
        case dict():
            return {name: _redact_strings(each, hide) for name, each in value.items()}
    return value
