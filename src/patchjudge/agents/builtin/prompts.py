"""The built-in agent's words, which are data."""

import re
import tomllib
from pathlib import Path

from patchjudge.records.errors import InputError
from patchjudge.util.plugins import read_small

_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")


class Prompts:
    def __init__(self, replacements: Path | None = None) -> None:
        self._texts = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
        if replacements:
            self._replace(replacements)

    def __call__(self, name: str, **values: object) -> str:
        """Values go in once, so an issue that holds `{{output}}` stays as it is."""
        return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), self._texts[name])

    def _replace(self, path: Path) -> None:
        try:
            texts = tomllib.loads(read_small(path).decode("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"Cannot read the prompts in {path}, which must be TOML in UTF-8: {error}") from None
        for name, text in texts.items():
            if name not in self._texts or not isinstance(text, str):
                raise InputError(f"{path}: `{name}` must be a string, and one of {', '.join(self._texts)}.")
            known = set(_PLACEHOLDER.findall(self._texts[name]))
            if unknown := set(_PLACEHOLDER.findall(text)) - known:
                choices = ", ".join(sorted(known)) or "none"
                raise InputError(f"{path}: `{name}` has no placeholder {min(unknown)}. It may use: {choices}.")
        self._texts |= texts
