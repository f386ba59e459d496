"""Results for each test from runners that were not asked for them.

Node.js is the real one. Go and Jest would take too long to fetch and to build, so scripts write what they write.
"""

import json
import os
import shutil

import pytest

from patchjudge.records.task import Task
from support.repos import commit, patch
from support.verifying import verify

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")

NODE_TESTS = """const { describe, it } = require("node:test");
const assert = require("assert");
const { double } = require("../calc");
describe("double", () => {
  it("doubles", () => {
    assert.strictEqual(double(4), 8);
  });
  it("keeps zero", () => assert.strictEqual(double(0), 0));
  it("was always broken", () => assert.fail());
});
"""
GO = """#!/bin/sh
[ "$*" = "test -json ./..." ] || exit 9
cat events; grep -q fail events && exit 1 || exit 0
"""
JEST = """const fs = require("fs");
const file = process.argv.find((word) => word.startsWith("--outputFile=")).split("=")[1];
fs.writeFileSync(file, fs.readFileSync("report", "utf8").replaceAll("ROOT", process.cwd()));
"""


def broken(repo, command, files, path, after):
    task = Task(instance_id="pull", problem_statement="", repo=str(repo), test_command=command, pull_request=True)
    verification = verify(task.replace(base_commit=commit(repo, files)), patch(path, files[path], after))
    (finding,) = verification.findings
    return verification, finding


def test_node(tmp_path):
    files = {"calc.js": "exports.double = (n) => n * 2;\n", "test/calc.js": NODE_TESTS}

    verification, finding = broken(tmp_path, "node --test", files, "calc.js", "exports.double = (n) => n * 3;\n")

    assert verification.pass_to_pass.model_dump() == {"passed": 1, "failed": ("test/calc.js::double > doubles",)}
    assert finding.place == "test/calc.js:6"
    assert "12 !== 8" in finding.message


def test_go(tmp_path, monkeypatch):
    def events(*rows):
        keys = ("Action", "Test", "Output")
        rows = ({"Package": "example.invalid/calc/big", **dict(zip(keys, row, strict=False))} for row in rows)
        return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)

    (tmp_path / "go").write_text(GO)
    (tmp_path / "go").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    files = {
        "go.mod": "module example.invalid/calc\n",
        "big/sum_test.go": 'package big\n\nfunc TestSum(t *testing.T) {\n\tt.Errorf("got %q", sum)\n}\n',
        "events": events(("pass", "TestSum/empty"), ("pass", "TestSum")),
    }
    failure = ("output", "TestSum/empty", '    sum_test.go:4: got "1"\n')
    after = events(failure, ("fail", "TestSum/empty"), ("fail", "TestSum"), ("fail",))

    verification, finding = broken(tmp_path / "repo", "go test -failfast ./...", files, "events", after)

    assert finding.place == "big/sum_test.go:4"
    assert "`big/sum_test.go::TestSum/empty` passed before" in finding.message
    assert verification.log.text() == '    sum_test.go:4: got "1"\n'


def test_jest(tmp_path):
    def report(status, *messages):
        test = {"ancestorTitles": ["sum"], "title": "adds", "status": status, "failureMessages": messages}
        return (
            json.dumps({"testResults": [{"name": "ROOT/a.test.js", "status": status, "assertionResults": [test]}]})
            + "\n"
        )

    files = {"jest/bin/jest.js": JEST, "a.test.js": "\nexpect(sum(1, 2)).toBe(3);\n", "report": report("passed")}
    message = "Error: \x1b[2mexpect\x1b[22m\n\nExpected: 3\nReceived: 4\n    at Object.toBe (ROOT/a.test.js:2:19)"

    _, finding = broken(tmp_path, "node jest/bin/jest.js --bail", files, "report", report("failed", message))

    assert finding.place == "a.test.js:2"
    assert "`Error: expect Expected: 3 Received: 4`" in finding.message
