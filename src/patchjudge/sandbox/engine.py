"""Docker and Podman, through the command line that they share."""

import contextlib
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from patchjudge.records.errors import SandboxError

EngineName = Literal["docker", "podman"]
ENGINES: tuple[EngineName, ...] = get_args(EngineName)


@dataclass(frozen=True)
class Engine:
    """A container engine. Call it with command-line arguments to get its output, or a SandboxError."""

    name: EngineName

    def __call__(self, *arguments: str, stdin: bytes = b"", timeout: float = 600) -> str:
        try:
            done = subprocess.run(
                [self.name, *arguments],
                input=stdin,
                capture_output=True,
                timeout=timeout,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SandboxError(f"{self.name} is not installed") from None
        except subprocess.TimeoutExpired:
            raise SandboxError(f"`{self.name} {arguments[0]}` gave no answer in {timeout:g} s") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()[-600:]
            raise SandboxError(f"`{self.name} {arguments[0]}` failed: {cause}")
        return done.stdout.decode(errors="replace").strip()

    def ping(self) -> None:
        """Raises unless it answers."""
        self("ps", "--quiet", "--last=1", timeout=30)

    def storage(self) -> Path:
        """Where it keeps images, which may be on another machine."""
        return _storage(self)

    def local_id(self, image: str) -> str | None:
        try:
            return self("image", "inspect", "--format", "{{.Id}}", "--", image)
        except SandboxError:
            return None

    def remove_all(self, label: str) -> None:
        listing = ("--all", "--quiet", "--filter", f"label={label}")
        if containers := self("ps", *listing).split():
            self.remove(*containers)
        if images := self("images", *listing).split():
            self.remove_images(*dict.fromkeys(images))

    def remove(self, *containers: str) -> None:
        """Kill, never stop. Containers that are gone already, or going, are no fault."""
        at_once = ["--time=0"] if self.name == "podman" else []
        self._tolerate("rm", "--force", "--volumes", *at_once, *containers)

    def remove_images(self, *images: str) -> None:
        # Without --no-prune, an untagged image of the user's would go with the last one made from it.
        self._tolerate("rmi", "--no-prune", *images)

    def _tolerate(self, *arguments: str) -> None:
        with contextlib.suppress(SandboxError):
            self(*arguments)


@cache
def _storage(engine: Engine) -> Path:
    return Path(engine("info", "--format", "{{.DockerRootDir}}" if engine.name == "docker" else "{{.Store.GraphRoot}}"))
