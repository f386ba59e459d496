import shutil
import subprocess

import pytest

from patchjudge.records.task import Task
from patchjudge.verify.checks.other_languages import OtherCommand
from patchjudge.verify.checks.ranking import nearest
from support.repos import commit, git, patch
from support.verifying import detail, official, rules, verify, verifying

PATHS = [
    *("a_test.go", "pkg/b.go", "pkg/b_test.go", "pkg/deep/c_test.go", "pkg/testdata/d_test.go", "cmd/main.go"),
    *("Cargo.toml", "src/lib.rs", "core/Cargo.toml", "core/src/lib.rs"),
    *("test/a.js", "test/setup.js", "test/fixtures/c.js", "src/b.test.ts", "src/b.ts"),
    *("spec/a_spec.rb", "spec/b_spec.rb", "test/test_a.rb", "test/test_b.rb", "tests/ATest.php", "tests/BTest.php"),
    "core/src/test/java/org/BTest.java",
]
JAVA = PATHS[-1]


def parse(command, folder=".", hidden=()):
    return OtherCommand.parse(command, folder, PATHS, hidden)


@pytest.mark.parametrize(
    ("command", "part", "widened"),
    [
        ('(go test -v . -run "^Test(A|B)") | cat', "pkg", "(go test -v ./pkg) | cat"),
        ("go test ./pkg/... -tags unit -run=A -failfast", ".", "go test . -tags unit"),
        (
            'RUSTFLAGS="--cfg a" cargo test -p app --features full --test one name -- other --exact',
            "core",
            'RUSTFLAGS="--cfg a" cargo test --features full --no-fail-fast --manifest-path core/Cargo.toml',
        ),
        ("cargo test --release name", ".", "cargo test --release --no-fail-fast --manifest-path ./Cargo.toml"),
        ("node --test --test-name-pattern=a test/a.js", "src/b.test.ts", "node --test src/b.test.ts"),
        ('yarn jest parser -t "an arrow" --verbose', "test/a.js", "yarn jest --verbose test/a.js"),
        ("npx vitest run --bail test/a.js", "src/b.test.ts", "npx vitest run src/b.test.ts"),
        (
            "timeout 9s npx mocha -r test/setup.js -R tap 'test/**/*.js' -t 50 -g a 2>&1 | tee log",
            "src/b.test.ts",
            "timeout 9s npx mocha -r test/setup.js -R tap src/b.test.ts -t 50 2>&1 | tee log",
        ),
        ("npm test -- test/a.js --ci", "src/b.test.ts", "npm test -- src/b.test.ts --ci"),
        ("pnpm run test:unit test -t a", "src/b.test.ts", "pnpm run test:unit src/b.test.ts"),
        (
            "(bundle exec rspec ./spec/a_spec.rb:7 --format json | \\\n jq '.a |\n .b') | cat",
            "spec/b_spec.rb",
            "(bundle exec rspec spec/b_spec.rb --format json | \\\n jq '.a |\n .b') | cat",
        ),
        ("ruby -I test test/test_a.rb -v -n /a/", "test/test_b.rb", "ruby -I test test/test_b.rb -v"),
        (
            "bin/phpunit --testdox tests/ATest.php --filter a",
            "tests/BTest.php",
            "bin/phpunit --testdox tests/BTest.php",
        ),
        (
            "mvn test -T 1C -pl app -Dtest=ATest#a && mvn test -Dtest=ATest#b",
            JAVA,
            "mvn test -T 1C -pl core -Dtest=org.BTest",
        ),
        ("./gradlew test --tests org.ATest", JAVA, "./gradlew test --tests org.BTest"),
    ],
)
def test_a_command_keeps_its_options_and_loses_its_filters(command, part, widened):
    parsed = parse(command)

    assert part in parsed.parts
    assert not parsed.covers(part)
    assert parsed.for_parts([part]) == widened


def test_a_file_that_is_excluded_is_not_one_that_is_named():
    parsed = parse("vitest run --exclude test/a.js")

    assert parsed.covers("src/b.test.ts")
    assert parsed.for_parts(["src/b.test.ts"]) == "vitest run --exclude test/a.js src/b.test.ts"


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("go test ./...", []),
        ("go test", ["pkg", "pkg/deep"]),
        ("go test -v ./pkg", [".", "pkg/deep"]),
        ("cargo test", ["core"]),
        ("npx jest --ci", []),
        ("npx jest test/", ["src/b.test.ts"]),
        ("npx jest --verbose parser", ["src/b.test.ts", "test/a.js"]),
        ("rspec spec/a_spec.rb:3", ["spec/a_spec.rb", "spec/b_spec.rb"]),
    ],
)
def test_what_a_command_runs_whole_is_not_run_again(command, left):
    parsed = parse(command)

    assert [part for part in parsed.parts if not parsed.covers(part)] == left


@pytest.mark.parametrize(
    "command",
    ["make check", "npm test", "cd pkg && go test", "go test || true", "go test; ls", "go test $(ls)", "jest 'a"],
)
def test_any_other_command_is_left_alone(command):
    assert parse(command) is None


def test_paths_count_from_the_folder_where_the_command_runs():
    parsed = parse("go test -run A", "pkg")

    assert [parsed.for_parts([part]) for part in parsed.parts] == ["go test .", "go test ./deep"]


def test_a_file_that_only_the_hidden_tests_have_is_replaced_and_not_run():
    parsed = parse("jest --ci test/new.js", hidden=["test/new.js"])

    assert [parsed.for_parts([part]) for part in parsed.parts] == ["jest --ci src/b.test.ts", "jest --ci test/a.js"]


def test_namesakes_come_first_and_then_like_folders():
    tests = ["spec/cli_spec.rb", "spec/net/dns/cache_spec.rb", "spec/net/ftp_spec.rb", "spec/old/http_spec.rb"]

    assert nearest(tests, ["lib/net/http.rb"]) == tests[::-1]


SHOP = "exports.total = (a, b) => a - b;\nexports.label = 'Total';\n"
FIXED = SHOP.replace("a - b", "Math.max(0, a - b)")
OPENING = "const shop = require('../shop');\nconst test = require('node:test');\nconst assert = require('assert');\n"
TESTS = OPENING + "test('label', () => assert.equal(shop.label, 'Total'));\n"
HIDDEN = TESTS + "test('never negative', () => assert.equal(shop.total(1, 2), 0));\n"
RELABELLED = patch("shop.js", SHOP, FIXED.replace("Total", "Sum"))


@pytest.fixture
def task(tmp_path):
    """Its command filters out a test of the very file that the hidden tests change."""
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    failing = OPENING + "test('all along', () => assert.fail());\n"
    return Task(
        instance_id="shop-1",
        problem_statement="Totals can be negative.",
        repo=str(tmp_path),
        base_commit=commit(tmp_path, {"shop.js": SHOP, "test/shop.js": TESTS, "test/old.js": failing}),
        reference=patch("shop.js", SHOP, FIXED),
        test_patch=patch("test/shop.js", TESTS, HIDDEN),
        test_command="node --test --test-reporter=tap --test-name-pattern=negative test/shop.js",
    )


def test_a_filtered_command_hides_no_regression_and_it_can_be_reproduced(task, tmp_path):
    with verifying(task, checks="quick") as check:
        good, bad = check(patch("shop.js", SHOP, FIXED.replace("0, a - b", "a - b, 0"))), check(RELABELLED)

    assert rules(good) == []
    for each in (good, bad):
        assert detail(each, "regressions") == "ran 2 of 2 other test files whole"
    (finding,) = bad.findings
    assert (finding.rule, finding.severity, finding.path) == ("wider-regression", "blocker", "test/shop.js")
    (tmp_path / "change.diff").write_text(RELABELLED)
    git(tmp_path, "apply", "change.diff")
    assert (
        b"not ok 1 - label"
        in subprocess.run(["bash", "-c", finding.reproduce], cwd=tmp_path, capture_output=True).stdout
    )


def test_a_log_parser_names_the_broken_test(task):
    listed = task.replace(fail_to_pass=("- never negative",))
    listed = official(listed, f"({task.test_command}) | cat", log_parser="parse_log_tap")

    (finding,) = verify(listed, RELABELLED, checks="quick").findings
    assert finding.message.startswith("The patch breaks - label:")
