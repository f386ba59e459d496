"""What a run folder held when a command last wrote to it. A journal that is cut at a line's end shows no other sign."""

from typing import Self

from pydantic import ConfigDict, Field, ValidationError

from patchjudge.records.base import Record
from patchjudge.store.disk import replace, whole_size
from patchjudge.store.folder import Folder


class Inventory(Record):
    model_config = ConfigDict(extra="ignore")

    attempts: int = 0
    launches: int = 0
    sizes: dict[str, int] = Field(default_factory=dict)
    """The bytes in each journal's whole lines, by its path in the folder."""
    passed_over: tuple[str, ...] = ()
    """The damaged lines that a command has already named and worked around."""

    @classmethod
    def read(cls, folder: Folder) -> Self:
        """Empty for a run that has no readable one. It holds no result, and the next command writes it anew."""
        try:
            return cls.model_validate_json(folder.inventory.read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, folder: Folder) -> None:
        replace(folder.inventory, [self.model_dump_json().encode(), b"\n"])

    def losses(self, folder: Folder) -> list[str]:
        found = []
        for name, size in self.sizes.items():
            path = folder.root / name
            try:
                if (left := path.stat().st_size) < size:
                    found.append(f"{name} is cut off, at {left:,} of {size:,} bytes")
            except FileNotFoundError:
                if size and not path.is_relative_to(folder.checkpoints):  # Those may be freed.
                    found.append(f"{name} is missing")
        return found


def journal_sizes(folder: Folder) -> dict[str, int]:
    return {str(path.relative_to(folder.root)): whole_size(path) for path in folder.journals()}
