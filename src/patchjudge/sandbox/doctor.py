"""What this machine can run, and how to get the rest. Nothing is downloaded or installed."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from patchjudge.records.base import Record
from patchjudge.records.errors import SandboxError
from patchjudge.records.settings import Settings
from patchjudge.sandbox.cache import cache_root
from patchjudge.sandbox.engine import ENGINES, Engine
from patchjudge.sandbox.native.bubblewrap import can_overlay, why_unavailable
from patchjudge.sandbox.native.interpreters import installed

_ROOMY_GIB = 5
_EXTRAS = {
    "swebench": ("swebench", "grading official tasks"),
    "inspect": ("inspect_ai", "reading and writing Inspect logs"),
    "cluster": ("distributed", "running on a Dask cluster"),
}


class Ability(Record):
    """One line of `patchjudge doctor`: something that this machine can or cannot do."""

    name: str
    ready: bool
    detail: str
    """What was found; if it is not ready, also what to do."""


def examine(settings: Settings) -> list[Ability]:
    sandboxes = [*_engines(), _native()]
    native = [_overlay(), _pythons()] if sandboxes[-1].ready else []
    return [_git(), *sandboxes, *native, _cache(settings), *_clones(settings), *_extras(), _auto(sandboxes)]


def _git() -> Ability:
    path = shutil.which("git")
    return Ability(name="git", ready=bool(path), detail=path or "not installed; anything that runs tests needs it")


def _engines() -> Iterator[Ability]:
    emulated = "" if platform.machine() in ("x86_64", "AMD64") else "; x86-64 images will need emulation here"
    for name in ENGINES:
        try:
            Engine(name).ping()
        except SandboxError as error:
            advice = "start it, or join its group" if shutil.which(name) else "install it"
            yield Ability(name=name, ready=False, detail=f"{error}; to run tasks in their own images, {advice}")
        else:
            yield Ability(name=name, ready=True, detail=f"the engine answers{emulated}")


def _native() -> Ability:
    problem = why_unavailable()
    return Ability(name="native", ready=not problem, detail=problem or "bubblewrap starts a sandbox")


def _overlay() -> Ability:
    with tempfile.TemporaryDirectory() as folder:
        ready = can_overlay(Path(folder))
    lack = "each native sandbox copies the tree, which is slower; overlays need bubblewrap 0.11 and Linux 5.11"
    return Ability(name="overlay", ready=ready, detail="native sandboxes start without copying" if ready else lack)


def _pythons() -> Ability:
    versions = ", ".join(f"3.{minor}" for minor in sorted(installed())) or "none found"
    more = "uv downloads 3.8 and later when needed; for 3.6 or 3.7, install them with pyenv or conda"
    return Ability(name="pythons", ready=bool(installed()), detail=f"{versions} ({more})")


def _cache(settings: Settings) -> Ability:
    root = cache_root(settings)
    existing = next(folder for folder in (root, *root.parents) if os.access(folder, os.F_OK))
    free = shutil.disk_usage(existing).free / 2**30
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return Ability(name="cache", ready=False, detail=f"{root} cannot be written; set `cache` to another folder")
    advice = "" if free >= _ROOMY_GIB else "; make room, or set `cache` to another folder"
    return Ability(name="cache", ready=not advice, detail=f"{root}, with {free:.0f} GiB free{advice}")


def _clones(settings: Settings) -> Iterator[Ability]:
    if settings.clones:
        ready = settings.clones.expanduser().is_dir()
        advice = "" if ready else " is not a folder; correct the `clones` setting"
        yield Ability(name="clones", ready=ready, detail=f"{settings.clones}{advice}")


def _extras() -> Iterator[Ability]:
    for extra, (module, use) in _EXTRAS.items():
        ready = find_spec(module) is not None
        advice = "" if ready else f": run `pip install 'patchjudge[{extra}]'`"
        yield Ability(name=extra, ready=ready, detail=f"for {use}{advice}")


def _auto(sandboxes: list[Ability]) -> Ability:
    ready = [sandbox.name for sandbox in sandboxes if sandbox.ready]
    if not ready:
        detail = "no sandbox; --no-tests still judges, and --sandbox none runs code that you trust on the host"
    else:
        others = "native for the rest" if "native" in ready else "nothing for the rest, unless you set `image`"
        detail = f"{ready[0]} for tasks that name an image, {others}"
    return Ability(name="auto", ready=bool(ready), detail=detail)
