"""Rank published agents by resolve rate, and again after the executed checks, and print the table as Markdown.

    python benchmarks/study.py DATA RUN

RUN is an `eval` of DATA/agents/*/all_preds.jsonl. Only the agents that attempted every task of it are ranked.
"""

import argparse
from collections import Counter
from pathlib import Path

from scipy.stats import kendalltau

from patchjudge.interop import read_attempts
from patchjudge.report import markdown, summarise
from patchjudge.report.answer import Report
from patchjudge.report.document import as_document
from patchjudge.report.summary import Scope
from patchjudge.store import Run
from patchjudge.tasks import read_outcomes

PASSED = ("shown_wrong", "rework", "clean_up", "mergeable", "unverified")
MEASURES = {"Resolved": PASSED, "Not shown wrong": PASSED[1:], "Mergeable": ("mergeable",)}


def ranking(agents, folders):
    counts = {name: [sum(map(each["standings"].get, own)) for each in agents] for name, own in MEASURES.items()}
    ranks = {name: [1 + sum(other > count for other in own) for count in own] for name, own in counts.items()}
    rows = [
        [folders[each["name"]].name, *(f"{counts[name][row]} ({ranks[name][row]})" for name in MEASURES)]
        for row, each in sorted(enumerate(agents), key=lambda pair: [own[pair[0]] for own in ranks.values()])
    ]
    print(markdown.table(["Submission", *MEASURES], rows), end="\n\n")
    print("Standings:", dict(sum((Counter(each["standings"]) for each in agents), Counter())))
    for name in list(MEASURES)[1:]:
        print(f"Kendall's tau of Resolved and {name}: {kendalltau(counts['Resolved'], counts[name]).statistic:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("run")
    options = parser.parse_args()
    run = Run.open(options.run)
    sources = {next(read_attempts(path)).file: path.parent for path in options.data.glob("agents/*/all_preds.jsonl")}
    folders = {id.agent: sources[planned.file] for id, planned in run.planned.items()}
    attempts = Counter(id.agent for id in run.planned)
    names = [name for name, count in attempts.items() if count == max(attempts.values())]
    report = as_document(Report(summarise([run], scope=Scope(agents=names))))
    ranking(report["agents"], folders)

    for measure in ("resolved", "mergeable"):
        answers = [each["answer"] for each in report["comparisons"] if each["measure"] == measure]
        print(f"Pairs that {measure} tells apart: {answers.count('ahead') + answers.count('behind')} of {len(answers)}")
    published = {name: read_outcomes(folders[name] / "results.json") for name in names}
    results = (result for result in run.results() if result.id.agent in published)
    pairs = (
        (each.outcome.resolved, published[each.id.agent].get(each.id.agent, each.id.instance_id)) for each in results
    )
    print("Resolved here, and as published:", dict(Counter(pairs)))


if __name__ == "__main__":
    main()
