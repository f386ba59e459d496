"""The data file that says how to install and start an agent program."""

import re
import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from patchjudge.records.base import Record
from patchjudge.records.errors import InputError
from patchjudge.util.plugins import read_small

SUFFIX = ".toml"
_BUNDLED = Path(__file__).parent
_FORMS = {
    "command": "it must be a bash script that is not empty",
    "name": "it must be a package's name, without a version or a URL",
    "version": "it must be one exact release, such as 1.2.3",
    "extras": "each must be a name with an exact release, such as tool@1.0.0 or tool==1.0",
}


class Package(Record):
    """One release in a registry, which is all that an installation depends on."""

    registry: Literal["npm", "pypi"]
    name: str = Field(pattern=r"^(@[\w.-]+/)?\w[\w.-]*(\[[\w,.-]+\])?$")
    version: str = Field(pattern=r"^\d[\w.+!-]*$")
    extras: tuple[Annotated[str, Field(pattern=r"^@?\w[\w./-]*(@|==)\d[\w.+!-]*$")], ...] = ()
    """Other packages that it needs, each with its version as the registry writes it."""
    as_of: date | None = None
    """Later releases of its dependencies are left out."""
    runtime: Literal["node", "python"] | None = None
    """The interpreter that goes with it. None for a compiled program."""

    @model_validator(mode="after")
    def _can_be_installed(self) -> Self:
        if (self.registry == "pypi") != (self.runtime == "python"):
            raise ValueError('runtime = "python" goes with registry = "pypi", and only with it')
        if self.registry == "npm" and not re.fullmatch(r"\d+\.\d+\.\d+([+-].+)?", self.version):
            raise ValueError("an npm version needs all three numbers, or it is a range")
        return self

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Definition(Record):
    """The contents of an agent's file."""

    command: str = Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")
    """A bash script, run once in the repository."""
    package: Package | None = None
    """None for a program that is in the image or on this machine."""


def bundled_names() -> list[str]:
    return sorted(file.stem for file in _BUNDLED.glob(f"*{SUFFIX}"))


def file_of(agent: str) -> Path | None:
    """The file that a value of `--agent` stands for, if it is a path to one or the name of a bundled one."""
    if agent.endswith(SUFFIX):
        return Path(agent).expanduser().absolute()
    return _BUNDLED / f"{agent}{SUFFIX}" if agent in bundled_names() else None


def read_definition(file: Path) -> Definition:
    try:
        return Definition.model_validate(tomllib.loads(read_small(file).decode("utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        cause = _FORMS.get(str(problem["loc"][:2][-1])) if problem["type"] == "string_pattern_mismatch" else None
        raise InputError(f"Correct `{key}` in the agent's file {file}: {cause or problem['msg']}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the agent's file {file}, which must be TOML in UTF-8: {error}") from None
