"""Harbor's task folders: `task.toml`, `instruction.md`, and the folders `environment`, `tests` and `solution`."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patchjudge.records.base import Blob, digest
from patchjudge.records.errors import InputError
from patchjudge.records.harness import ARTIFACTS_FOLDER, REWARD, SOLUTION_FOLDER, TESTS_FOLDER, Harness
from patchjudge.records.task import Task
from patchjudge.tasks.archives import archive_of
from patchjudge.tasks.files import Row, as_id, decode, read_bytes

CONFIG, INSTRUCTION = "task.toml", "instruction.md"
ORIGINAL = "patchjudge"
"""The folder in which an exported task keeps the task that it was made from, as `task.json` and its blobs."""
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--|#)[^\n]{0,200}?canary[^\n]*\n)+\s*", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)(?::-(.*))?\}")


def task_folders(folder: Path) -> list[Path]:
    """The folder itself if it is a task, or else the tasks of a data set in it."""
    if (folder / CONFIG).is_file():
        return [folder]
    found = sorted(folder.glob(f"*/{CONFIG}")) or sorted(folder.glob(f"*/*/{CONFIG}"))
    return [file.parent for file in found]


def read_task(folder: Path) -> Task:
    """One that PatchJudge exported comes back as it was, unless it has been edited or its repository is not here."""
    with Row(None, str(folder / CONFIG)).reading("Harbor task"):
        original = _original(folder) if is_unedited_export(folder) else None
        if original and (not Path(original.repo).is_absolute() or Path(original.repo).is_dir()):
            return original
        return _task(folder, _config(folder))


def is_unedited_export(folder: Path) -> bool:
    mark = folder / ORIGINAL / "digest"
    return mark.is_file() and read_bytes(mark).strip() == contents_digest(folder).encode()


def contents_digest(folder: Path) -> str:
    """The hash of all that Harbor reads."""
    files = [read_bytes(folder / name) if (folder / name).is_file() else None for name in (CONFIG, INSTRUCTION)]
    return digest(files, [archive_of(folder / name).sha256 for name in ("environment", "tests", "solution")])


def _original(folder: Path) -> Task:
    def load(sha256: str) -> bytes:
        data = read_bytes(folder / ORIGINAL / Path(sha256).name)
        if Blob.of(data).sha256 != sha256:
            raise InputError(f"{folder / ORIGINAL} is damaged. Remove it, or export the task again.")
        return data

    return Task.model_validate_json(read_bytes(folder / ORIGINAL / "task.json"), context={"load": load})


def _config(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(read_bytes(folder / CONFIG), folder / CONFIG))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{folder / CONFIG} is not TOML: {error}.") from None


def _task(folder: Path, config: dict[str, Any]) -> Task:
    environment = config.get("environment", {})
    name = as_id(config.get("task", {}).get("name", "").rpartition("/")[2] or folder.resolve().name)
    text = "" if config.get("steps") else decode(read_bytes(folder / INSTRUCTION), folder / INSTRUCTION)
    task = Task(instance_id=name, problem_statement=_CANARY.sub("", text), fail_to_pass=(REWARD,))
    if lack := next(_unsupported(folder, config), None):
        return task.replace(harness=Harness(name="Harbor", missing=lack))
    context = None if environment.get("docker_image") else archive_of(folder / "environment")
    harness = Harness(
        name="Harbor",
        workdir=environment.get("workdir") or "",
        build_context=context,
        activate=_exports(environment),
        script=_verifier_script(config.get("verifier", {})),
        results="reward",
        tests=archive_of(folder / "tests"),
        solution=archive_of(folder / "solution") if (folder / "solution/solve.sh").is_file() else None,
        solve=f"{_exports(config.get('solution', {}))}{SOLUTION_FOLDER}/solve.sh",
    )
    image = f"localhost/patchjudge-harbor:{context.sha256[:32]}" if context else as_id(environment["docker_image"])
    return task.replace(image=image, harness=harness)


def _verifier_script(verifier: dict[str, Any]) -> str:
    """As in Harbor, the commands that collect artifacts come first, and may fail."""
    hooks = "".join(f"bash -c {shlex.quote(hook['command'])}\n" for hook in verifier.get("collect", ()))
    return f"mkdir -p {ARTIFACTS_FOLDER}\n{hooks}{_exports(verifier)}{TESTS_FOLDER}/test.sh"


def _unsupported(folder: Path, config: dict[str, Any]) -> Iterator[str]:
    environment, verifier = config.get("environment", {}), config.get("verifier", {})
    if config.get("steps"):
        yield "it has several steps, and PatchJudge judges one patch"
    if any((folder / "environment").glob("docker-compose.y*ml")):
        yield "it needs the services of its docker-compose file, and a sandbox is one container"
    for key, need in (
        ("mcp_servers", "MCP servers"),
        ("healthcheck", "a service"),
        ("gpus", "a GPU"),
        ("tpu", "a TPU"),
    ):
        if environment.get(key):
            yield f"it needs {need} (`environment.{key}`)"
    if environment.get("os", "linux").lower() != "linux":
        yield "it needs a Windows container"
    its_own = verifier.get("environment")
    is_separate = its_own is not None or verifier.get("environment_mode") == "separate"
    if is_separate and ((its_own or {}).get("docker_image") or (folder / "tests/Dockerfile").exists()):
        yield "its verifier needs an image of its own"
    if not (environment.get("docker_image") or (folder / "environment/Dockerfile").is_file()):
        yield "it has neither environment/Dockerfile nor a `docker_image`"
    if not (folder / "tests/test.sh").is_file():
        yield "it has no tests/test.sh"


def _exports(table: dict[str, Any]) -> str:
    """Harbor fills `${NAME}` in from the host. Here that is left to the sandbox, which sees only `pass_env`."""
    lines = []
    for name, value in table.get("env", {}).items():
        variable = _VARIABLE.fullmatch(str(value))
        word = f"${{{variable[1]}:-{shlex.quote(variable[2] or '')}}}" if variable else shlex.quote(str(value))
        lines.append(f"export {shlex.quote(name)}={word}\n")
    return "".join(lines)
