import threading

from patchjudge.pipeline.task_work import TaskWork
from patchjudge.records.settings import Settings


def test_a_slow_task_does_not_hold_up_the_rest():
    last_done = threading.Event()

    def work(number):
        if number == 99:
            last_done.set()
        return number or last_done.wait(60)

    results = TaskWork(Settings(workers=2), folder=None).in_order(work, range(100), room=lambda: 100)

    assert list(results) == [True, *range(1, 100)]
