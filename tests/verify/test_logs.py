import pytest

from patchjudge.verify.logs import read_log

MOCHA = "  sum\n    of two\n      \x1b[32m✓\x1b[0m adds (12ms)\n      1) carries\n    of none\n      ✓ is zero\n"


@pytest.mark.parametrize(
    ("log", "statuses"),
    [
        ("--- FAIL: TestA (0.1s)\n    --- PASS: TestA/b_c (0.0s)", {"TestA": "failed", "TestA/b_c": "passed"}),
        (
            "test a::b ... ok\ntest a::c ... ignored\ntest a::d ... FAILED",
            {"a::b": "passed", "a::c": "skipped", "a::d": "failed"},
        ),
        (
            "1/2 Test  #1: one ......   Passed    0.1 sec\n2/2 Test #2: two ...***Failed 0 sec",
            {"one": "passed", "two": "failed"},
        ),
        ("[       OK ] A.b (0 ms)\n[  FAILED  ] A.c, where x", {"A.b": "passed", "A.c": "failed"}),
        ("ok 1 - a b\nnot ok 2 c\nok 3 - d # SKIP why", {"a b": "passed", "c": "failed", "d": "skipped"}),
        ("PASS: run.sh\nFAIL: other\nXFAIL: known", {"run.sh": "passed", "other": "failed", "known": "xfailed"}),
        (
            "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 1 s - in a.BTest",
            {"a.BTest": "passed"},
        ),
        (
            "Tests run: 3, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 1 s <<< FAILURE! - in a.B",
            {"a.B": "failed"},
        ),
        (
            "Running a.B\nnoise\nTests run: 3, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.1 sec\n"
            "Running a.C\nTests run: 1, Failures: 0, Errors: 1, Skipped: 0, Time elapsed: 0 sec <<< FAILURE!\n"
            "Running a.D\nTests run: 4, Failures: 0, Errors: 0, Skipped: 0",
            {"a.B": "passed", "a.C": "failed", "a.D": None},
        ),
        ("a.BTest > adds() PASSED", {"a.BTest > adds()": "passed"}),
        (MOCHA, {"sum:of two:adds": "passed", "adds": "passed", "sum of none is zero": "passed", "carries": "failed"}),
        (MOCHA, {"sum:of none:adds": None}),
        ("PASS a.test.js (5.1 s)\n  sum\n    ✓ adds (3 ms)", {"a.test.js": "passed", "a.test.js:sum:adds": "passed"}),
        ("✓ same\n✕ same\n✓ same", {"same": "failed"}),
    ],
)
def test_listed_tests_are_found_in_each_runners_text(log, statuses):
    assert read_log(log.encode(), statuses) == {test: status for test, status in statuses.items() if status}
