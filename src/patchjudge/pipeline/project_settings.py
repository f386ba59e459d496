"""Reading a project's own settings from the base commit of a pull request."""

import difflib
import logging
from pathlib import PurePosixPath
from typing import Any

from pydantic import ValidationError

from patchjudge.config import FILE, parse_toml
from patchjudge.diff.branch import Repository
from patchjudge.records.errors import InputError
from patchjudge.records.project_settings import ProjectSettings
from patchjudge.records.task import Task
from patchjudge.rules import RULES
from patchjudge.rules.context import path_matcher
from patchjudge.rules.waivers import is_adjustable

log = logging.getLogger("patchjudge")

_PYPROJECT = "pyproject.toml"


def read_project_settings(repository: Repository | None, task: Task) -> tuple[ProjectSettings, str]:
    """The nearest at or above the folder that the repository was opened in, with the folder that holds them."""
    if repository and task.pull_request:
        start = PurePosixPath(repository.folder)
        for path in (folder / name for folder in (start, *start.parents) for name in (FILE.name, _PYPROJECT)):
            origin = f"{path} at the base commit"
            if table := _table(path.name, repository.read_file(task.base_commit, str(path)) or b"", origin):
                return _validate(table, origin), "/".join(path.parent.parts)
    return ProjectSettings(), ""


def warn_if_unused(content: bytes, task: Task) -> None:
    """Whoever tries settings out in the working directory's patchjudge.toml should learn why they do nothing."""
    tried = _table(FILE.name, content, str(FILE))
    if tried and tried != task.project_settings.model_dump(mode="json", exclude_unset=True):
        log.warning("test, exclude and rules come from a pull request's base commit, and not from this %s.", FILE)


def _table(name: str, content: bytes, origin: str) -> Any:
    """`patchjudge.toml` holds the other settings too. A `pyproject.toml` that never names us may be in any state."""
    if name != _PYPROJECT:
        return {key: value for key, value in parse_toml(content, origin).items() if key in ProjectSettings.model_fields}
    tools = parse_toml(content, origin).get("tool") if b"patchjudge" in content else None
    return tools.get("patchjudge") if isinstance(tools, dict) else None


def _validate(table: Any, origin: str) -> ProjectSettings:
    try:
        settings = ProjectSettings.model_validate(table)
        path_matcher(settings.exclude)
    except ValidationError as error:
        raise InputError(_explain(error, origin)) from None
    except ValueError as error:
        raise InputError(f"Setting exclude, from {origin}: {error}. Write patterns as in a .gitignore.") from None
    for name in settings.rules:
        if name not in RULES:
            close = difflib.get_close_matches(name, RULES, n=1)
            hint = f"Did you mean {close[0]}?" if close else "docs/rules.md lists them."
            raise InputError(f"There is no rule {name}, named in {origin}. {hint}")
        if not is_adjustable(name):
            raise InputError(f"The rule {name} says whether a change was read or passed. Take it out of {origin}.")
    return settings


def _explain(error: ValidationError, origin: str) -> str:
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"])) or "tool.patchjudge"
    causes = {
        "extra_forbidden": f"[tool.patchjudge] takes only test, exclude and rules. Other settings go in {FILE}",
        "tuple_type": 'Input should be a list, such as ["vendor/"]',
        "string_pattern_mismatch": "The command is empty",
    }
    return f"Setting {name}, from {origin}: {causes.get(problem['type'], problem['msg'])}."
