"""`python dying.py N ARGS...` runs PatchJudge, which gets SIGKILL halfway through its Nth write to the run folder."""

import itertools
import os
import signal
import sys

from patchjudge.cli import main
from patchjudge.store import disk, journal, writer

fatal, writes = int(sys.argv.pop(1)), itertools.count(1)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def append_line(path, line, **options):
    if begun(path) and next(writes) == fatal:
        with path.open("ab") as file:
            file.write(line[: len(line) // 2])
        die()
    return disk.append_line(path, line, **options)


def replace(path, chunks, **options):
    def half():
        yield b"".join(chunks)[:20]
        die()

    disk.replace(path, half() if begun(path) and next(writes) == fatal else chunks, **options)


def begun(path):
    return any((folder / "launches.jsonl").exists() for folder in path.parents)


journal.append_line = writer.append_line = append_line
journal.replace = writer.replace = replace
main()
