"""Import what the tests will, so that its bytecode is written once, and list the shared files that were read.

It runs inside a task's environment, under Python 3.6 or later.
"""

import compileall
import contextlib
import os
import sys
from pathlib import Path

SMALL_BYTES = 4 << 20


def main(layer: str, *paths: str) -> None:
    listing = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path[0] = str(Path.cwd())
    for path in paths:
        with contextlib.suppress(BaseException):
            compile_if_small(Path(__import__(".".join(Path(path).with_suffix("").parts)).__path__[0]))
    with contextlib.suppress(BaseException):
        tests = [path for path in paths if path.endswith(".py") and "test" in Path(path).name]
        __import__("pytest").main(["--collect-only", "-q", "-p", "no:cacheprovider", *tests] if tests else ["--help"])
    for module in list(sys.modules.values()):
        with contextlib.suppress(BaseException):
            if str(module.__file__).endswith(".py"):
                print(Path(str(module.__file__)).relative_to(layer), file=listing)
    listing.flush()
    os._exit(0)


def compile_if_small(package: Path) -> None:
    """Many packages load their parts late, where an import does not reach."""
    files = [file for file in package.rglob("*.py") if "/test" not in "/" + str(file.relative_to(Path.cwd()))]
    if sum(file.stat().st_size for file in files) < SMALL_BYTES:
        for file in files:
            compileall.compile_file(str(file), quiet=2)


if __name__ == "__main__":
    main(*sys.argv[1:])
