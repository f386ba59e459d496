"""Loading settings, for commands and Python callers alike. `records/settings.py` declares them."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from patchjudge.records.errors import InputError
from patchjudge.records.project_settings import ProjectSettings
from patchjudge.records.score import BUILTIN
from patchjudge.records.settings import Settings
from patchjudge.util.plugins import read_small

FILE = Path("patchjudge.toml")
_NOT_A_LIST = 'Input should be a list, such as ["a", "b"]. In a shell, put it in single quotes'

Layers = Mapping[str, Mapping[str, Any]]
"""Values of settings by their origin, as messages name it. A later origin overrides an earlier one."""


def load_settings(**given: Any) -> Settings:
    """Each setting from the first that names it: `given`, its PATCHJUDGE_* variable, patchjudge.toml, its default."""
    return settings_with_file(read_file(), given)


def settings_with_file(content: bytes, given: Mapping[str, Any]) -> Settings:
    """The same, with `content` in the place of patchjudge.toml."""
    variables = {name: os.environ.get(f"PATCHJUDGE_{name.upper()}") for name in Settings.model_fields}
    environment = {name: _from_text(name, text) for name, text in variables.items() if text}
    return _merge({str(FILE): _parse_file(content), "the environment": environment, "the options": given})


def amend(saved: Settings, given: Mapping[str, Any]) -> Settings:
    """Complete settings, such as an earlier run's, with the caller's changes. No variable or file is read."""
    return _merge({"the run": dict(saved), "the options": given})


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """The name and the value in the argument of `--set`."""
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
    name = name.strip().replace("-", "_")
    return name, _from_text(name, text.strip())


def _from_text(name: str, text: str) -> Any:
    """Lists, tables and null are written as JSON; anything else is the text itself."""
    if name in Settings.model_fields and (text == "null" or text.startswith(("[", "{"))):
        with suppress(ValueError, RecursionError):
            return _validator(name).validate_python(json.loads(text))
    return text


@cache
def _validator(name: str) -> TypeAdapter[Any]:
    """Building one is slow, and `quick_judge` loads the settings on every call."""
    return TypeAdapter(Settings.model_fields[name].rebuild_annotation())


def read_file() -> bytes:
    """The content of patchjudge.toml, which is empty if there is none."""
    try:
        return read_small(FILE)
    except FileNotFoundError:
        return b""
    except ValueError as error:
        raise InputError(f"Cannot read {FILE}: {error}.") from None


def parse_toml(content: bytes, origin: str) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {origin}, which must be TOML in UTF-8: {error}") from None


@lru_cache(maxsize=1)
def _parse_file(content: bytes) -> Mapping[str, Any]:
    """The file is read on every load, so that an edit counts at once, but it is parsed only when it has changed."""
    table = parse_toml(content, str(FILE))
    return {name.replace("-", "_"): value for name, value in table.items() if name not in ProjectSettings.model_fields}


def _merge(layers: Layers) -> Settings:
    values = {name: value for layer in layers.values() for name, value in layer.items()}
    if values.get("judge_model") == BUILTIN:
        values["judge_model"] = None
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, layers)) from None


def _explain(error: ValidationError, layers: Layers) -> str:
    """A message that names the first bad setting and where it came from."""
    problem = error.errors()[0]
    if not problem["loc"]:
        return f"Settings: {problem['msg']}"
    name = str(problem["loc"][0])
    origin = next(origin for origin in reversed(list(layers)) if name in layers[origin])
    if name in Settings.model_fields:
        cause = _NOT_A_LIST if problem["type"] == "tuple_type" else problem["msg"]
        return f"Setting {'.'.join(map(str, problem['loc']))}, from {origin}: {cause}."
    close = difflib.get_close_matches(name, Settings.model_fields, n=1)
    hint = f"Did you mean {close[0]}?" if close else "docs/settings.md lists them."
    return f"There is no setting {name}, named in {origin}. {hint}"
