"""Stopping one run, while another goes on in the same process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchjudge import pipeline
from support.batches import column
from support.verifying import quick_task

ON_THE_HOST = {"sandbox": "none", "checks": "none"}


class Interrupting:
    """A watcher that acts as Ctrl-C does."""

    def begin(self, run, waiting):
        pass

    def advance(self, ids):
        raise KeyboardInterrupt


def test_stopping_one_run_leaves_the_sandbox_of_another_alive(tmp_path):
    tasks, working, stopped = [quick_task(tmp_path / "repo")], threading.Event(), threading.Event()

    def patient(session):
        working.set()
        assert stopped.wait(120)
        session.run("sed -i 's/a - b/a + b/' calc.py")

    with ThreadPoolExecutor() as pool:
        other = pool.submit(pipeline.run, tasks, agent=patient, out=tmp_path / "other", retries=0, **ON_THE_HOST)
        try:
            assert working.wait(120)
            with pytest.raises(KeyboardInterrupt):
                pipeline.run(tasks, agent="none", out=tmp_path / "stopped", watcher=Interrupting(), **ON_THE_HOST)
        finally:
            stopped.set()
    assert column(other.result(), "tests") == ["passed"]
