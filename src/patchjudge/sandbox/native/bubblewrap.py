"""The bubblewrap command line that isolates a native sandbox, for builds, agents and tests alike."""

import functools
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchjudge.records.errors import Halted, PatchJudgeError

WORKDIR = "/testbed"
HOME = "/home/sandbox"
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", HOME)
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")

# Most of /etc is the host's own business, and root's sandbox could read all of it.
_ETC = """alternatives ca-certificates crypto-policies fonts java* ld.so.* localtime locale.alias mime.types os-release
    perl php pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3* services ssl/cert.pem ssl/certs
    ssl/openssl.cnf terminfo timezone"""
_ETC_FOR_NETWORK = ("/etc/hosts", "/etc/resolv.conf")
FILES = Path(__file__).with_name("files")
_ENV = {"PATH": SYSTEM_PATH, "HOME": HOME, "USER": "sandbox", "LOGNAME": "sandbox", "LANG": "C.UTF-8"}


class BuildError(PatchJudgeError):
    """A sandboxed step exited with a failure."""


@dataclass(frozen=True, slots=True)
class BwrapConfig:
    """What a sandbox sees beyond the system's files. Each mapping goes from a path inside to a path on the host."""

    readable: Mapping[str, Path] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)
    overlaid: Mapping[str, Path] = field(default_factory=dict)
    """Writable, with the changes thrown away."""
    links: Mapping[str, Path] = field(default_factory=dict)
    """Symbolic links to make, each with its target."""
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    temporary: tuple[str, ...] = TEMPORARY
    tmp_mb: int | None = None

    def shows(self, path: Path) -> bool:
        """Whether this path of the host's is the same inside."""
        return self.readable.get(str(path)) == path or str(path) in self.links or self._is_in_a_shown_folder(path)

    def _is_in_a_shown_folder(self, path: Path) -> bool:
        system = (*SYSTEM, "/etc/alternatives")
        return any(str(folder) in system or self.readable.get(str(folder)) == folder for folder in path.parents)

    def argv(self, *command: str, info: int | None = None) -> list[str]:
        """Start this with `environment()`, so that no variable of the host's is in any process inside.

        `info` is an open file, to which bubblewrap writes the id of the first process, as JSON.
        """
        size = ["--size", str(self.tmp_mb << 20)] if self.tmp_mb and _supports("--size") else []
        words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"]
        words += ["--cap-drop", "ALL", "--hostname", "sandbox", "--new-session", "--die-with-parent"]
        words += [] if info is None else ["--info-fd", str(info)]
        words += [*_system(), "--proc", "/proc", "--dev", "/dev"]
        for folder in self.temporary:
            words += [*size, "--tmpfs", folder]
        if self.network:
            words += ["--share-net", *(word for name in _ETC_FOR_NETWORK for word in ("--ro-bind-try", name, name))]
        for inside, outside in sorted(self.readable.items()):
            # What is there already may be a link, and nothing can be mounted on one.
            if inside != str(outside) or not self._is_in_a_shown_folder(outside):
                words += ["--ro-bind", str(outside), inside]
        for inside, target in self.links.items():
            if inside not in self.readable and not self._is_in_a_shown_folder(Path(inside)):
                words += ["--symlink", str(target), inside]
        for inside, outside in self.writable.items():
            words += ["--bind", str(outside), inside]
        for inside, outside in self.overlaid.items():
            words += ["--overlay-src", str(outside), "--tmp-overlay", inside]
        start = WORKDIR if WORKDIR in {*self.writable, *self.overlaid} else "/tmp"
        return [*words, "--remount-ro", "/", "--chdir", start, "--", *command]

    def environment(self) -> dict[str, str]:
        return _ENV | dict(self.env)

    def run(self, *command: str, timeout: float, network: bool = False) -> str:
        """Run one build step to its end, and return what it printed."""
        try:
            done = subprocess.run(
                replace(self, network=network).argv(*command),
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise BuildError(f"a step took more than {timeout:g} s; raise `build_timeout`") from None
        if done.returncode < 0:
            # As by Ctrl-C. Taken for a failure, it would leave a package out of an environment that is then cached.
            raise Halted("A build was stopped from outside.")
        if done.returncode:
            raise BuildError((done.stdout + done.stderr)[-3000:].decode(errors="replace").strip())
        return done.stdout.decode(errors="replace")


@functools.cache
def why_unavailable() -> str | None:
    """Why no native sandbox can start here, and what to do about it."""
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed; on Linux, install the `bubblewrap` package (conda-forge has it too)"
    try:
        BwrapConfig().run("bash", "-c", "git --version", timeout=60)
    except BuildError as error:
        return (
            f"bubblewrap cannot run bash and git ({error}); it needs unprivileged user namespaces: see the sysctls "
            "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or the seccomp profile"
        )
    return None


@functools.cache
def can_overlay(folder: Path) -> bool:
    """Whether `folder` can be mounted under an overlay. That takes bubblewrap 0.11 and Linux 5.11."""
    try:
        BwrapConfig(overlaid={WORKDIR: folder}).run("true", timeout=60)
    except BuildError:
        return False
    return True


@functools.cache
def _supports(option: str) -> bool:
    return option in subprocess.run(["bwrap", "--help"], capture_output=True, text=True).stdout


@functools.cache
def _system() -> tuple[str, ...]:
    words = []
    for path in [*map(Path, SYSTEM), *(found for name in _ETC.split() for found in Path("/etc").glob(name))]:
        if path.is_symlink() and path.parent == Path("/"):
            words += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            words += ["--ro-bind", str(path), str(path)]
    for name in ("passwd", "group", "hosts"):
        words += ["--ro-bind", str(FILES / name), f"/etc/{name}"]
    return (*words, "--ro-bind", str(FILES / "activate"), "/opt/miniconda3/bin/activate")
