"""Measure `select` on published agents, with the product's own commands, and print the table as Markdown.

    python benchmarks/selection.py DATA [--run FOLDER]

DATA holds tasks/verified.parquet, agents/index.json, and agents/<name>/{all_preds.jsonl,results.json}.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from patchjudge.report import markdown

STRONG = 0.65


def patchjudge(*arguments: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([sys.executable, "-m", "patchjudge", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done


def evaluate(data: Path, names: list[str], scratch: Path, run: Path) -> None:
    """Each submission goes under its folder's name, since some share a model_name_or_path."""
    arguments: list[object] = []
    for name in names:
        folder = shutil.copytree(data / "agents" / name, scratch / name)
        rows = map(json.loads, (folder / "all_preds.jsonl").read_bytes().splitlines())
        renamed = "".join(json.dumps(row | {"model_name_or_path": name}) + "\n" for row in rows)
        (folder / "all_preds.jsonl").write_text(renamed)
        arguments += [folder / "all_preds.jsonl", "--outcomes", folder / "results.json"]
    patchjudge("eval", data / "tasks" / "verified.parquet", *arguments, "--out", run)


def selection(run: Path, pools: dict[str, list[str]]) -> Iterator[str]:
    rows = []
    for pool, names in pools.items():
        said = patchjudge("select", run, *(f"--agent={name}" for name in names)).stderr
        figures = dict(re.findall(r"^ *(selected|random|oracle|Gain over random:) +(.+?)\.?$", said, re.MULTILINE))
        rows.append(
            [f"{pool} ({len(names)})", *(figures[key] for key in ("random", "selected", "oracle", "Gain over random:"))]
        )
    yield markdown.table(["Pool", "Random", "Selected", "Oracle", "Gain over random"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", type=Path, help="keep the run in this folder")
    given = parser.parse_args()
    index = json.loads((given.data / "agents" / "index.json").read_text())
    official = [each for each in index if each["outcome_source"] == "official"]
    strong = [each["agent"] for each in official if each["resolved"] >= STRONG * each["rows"]]
    everyone = [each["agent"] for each in index]
    with tempfile.TemporaryDirectory() as scratch:
        run = given.run or Path(scratch, "run")
        evaluate(given.data, everyone, Path(scratch), run)
        print(*selection(run, {"All agents": everyone, "Strong agents": strong}))


if __name__ == "__main__":
    main()
