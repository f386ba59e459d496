"""Rank published agents and measure `select`, with the product's own commands, and print the tables as Markdown.

    python benchmarks/study.py DATA [--run FOLDER]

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
from typing import Any

from patchjudge.report import markdown
from patchjudge.report.formatting import percent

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


def rate(estimate: dict[str, Any]) -> str:
    bounds = " to ".join(dict.fromkeys(map(percent, estimate["bounds"])))
    return "{} ({:.0%} to {:.0%})".format(bounds, *estimate["interval"])


def ranking(run: Path, names: list[str]) -> Iterator[str]:
    report = json.loads(patchjudge("report", run, "--common", "--json", *(f"--agent={name}" for name in names)).stdout)
    agents = report["agents"]
    yield f"{len(agents)} agents on their {agents[0]['tasks']} common tasks, by judge version `{agents[0]['version']}`."
    yield markdown.escape(report["answer"][0])

    def rank(agent: dict[str, Any], measure: str) -> str:
        return str(1 + sum(other[measure]["bounds"][0] > agent[measure]["bounds"][0] for other in agents))

    rows = [
        [
            each["name"],
            *(cell for measure in ("resolved", "mergeable") for cell in (rank(each, measure), rate(each[measure]))),
            percent(each["merge_or_minor"]["bounds"][0]),
            f"{each['merge_score']['mean']:.1f}",
            next(iter(each["findings"]), "-"),
        ]
        for each in agents
    ]
    header = ["Agent", "Rank", "Resolved", "Rank", "Mergeable", "With clean-up", "MergeScore", "Commonest finding"]
    yield markdown.table(header, rows)
    answers: dict[str, dict[tuple[str, str], str]] = {"resolved": {}, "mergeable": {}, "merge_score": {}}
    for each in report["comparisons"]:
        answers[each["measure"]][each["first"], each["second"]] = each["answer"]
    clear = {name: {pair for pair in own if own[pair] in ("ahead", "behind")} for name, own in answers.items()}
    yield (
        f"Allowing for the number of pairs, the resolve rate tells {len(clear['resolved'])} of the "
        f"{len(answers['resolved'])} pairs of agents apart. The mergeable rate tells {len(clear['mergeable'])} apart, "
        f"{len(clear['mergeable'] - clear['resolved'])} of which the resolve rate cannot."
    )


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
        print(*ranking(run, [each["agent"] for each in official]), sep="\n\n", end="\n\n", flush=True)
        print(*selection(run, {"All agents": everyone, "Strong agents": strong}))


if __name__ == "__main__":
    main()
