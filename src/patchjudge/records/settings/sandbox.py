from typing import Literal

from pydantic import Field

from patchjudge.records.base import Record


class SandboxSettings(Record):
    sandbox: Literal["auto", "docker", "podman", "native", "none"] = Field(
        default="auto", description="Where code runs. `auto` never picks `none`."
    )
    image: str | None = Field(
        default=None, description="Container image for tasks that name none. It needs bash, git and the test runner."
    )
    pass_env: tuple[str, ...] = Field(default=(), description="Names of your variables that sandboxes may see.")
    memory_mb: int = Field(default=8192, ge=64, description="Limit on a sandbox's memory, written files and output.")
    max_processes: int = Field(default=4096, ge=16, description="Limit on a sandbox's processes and threads.")
    max_output_mb: float = Field(default=64, gt=0, description="Output kept from one command.")
