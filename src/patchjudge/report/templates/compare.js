// Two agents head to head, and the tasks on which they differ.

const MEASURES = {
  resolved: { title: "Resolved", read: (row) => row.resolved },
  mergeable: { title: "Mergeable", read: (row) => row.mergeable },
  merge_score: { title: "MergeScore", read: (row) => row.score },
};

// With the pair and the measure filled in, where the address leaves them open.
function comparisonOf(view) {
  const other = (name) => [...AGENTS.keys()].find((each) => each !== name) ?? name;
  const first = view.first ?? other(view.second);
  const measure = view.measure ?? (ROWS.some((row) => row.mergeable) ? "mergeable" : "merge_score");
  return { ...view, first, second: view.second ?? other(first), measure };
}

// Each common task whose known results differ, with the first agent's mean minus the second's.
function gapsOn(measure, { first, second }) {
  const mean = (rows) => {
    const known = rows.map(MEASURES[measure].read).filter((value) => value !== null);
    return known.reduce((sum, value) => sum + value, 0) / known.length;
  };
  const [ours, theirs] = [first, second].map((name) => groupBy(ROWS_OF_AGENT.get(name), (row) => row.task));
  const common = [...ours].filter(([task]) => theirs.has(task)).map(([task, rows]) => ({ task, sides: [rows, theirs.get(task)] }));
  return common.map((each) => ({ ...each, gap: mean(each.sides[0]) - mean(each.sides[1]) })).filter(({ gap }) => Math.abs(gap) > 1e-9);
}

const onSide = (gaps, side) => gaps.filter(({ gap }) => !side || gap > 0 === (side === "better"));

function comparisonColumns({ first, second }) {
  const best = (rows) => Math.max(...rows.map((row) => row.score ?? -1));
  const column = (title, label, index) => ({
    title, label, key: ({ sides }) => best(sides[index]),
    cell: ({ sides }) => sides[index].map((row) => h("div.result", h("b", scoreText(row)), h("span", standingPill(row)), h("small", remarksOf(row)))),
  });
  return [{ title: "Task", key: ({ task }) => task, cell: ({ task }) => task }, column("First", first, 0), column("Second", second, 1)];
}

function differingTasks(view) {
  const pair = comparisonOf(view);
  const widestFirst = onSide(gapsOn(pair.measure, pair), pair.side).sort((a, b) => Math.abs(b.gap) - Math.abs(a.gap));
  return sorted(widestFirst, comparisonColumns(pair), view);
}

function differenceView(pair, measure) {
  const [first, second] = [pair.first, pair.second].map((name) => [...AGENTS.keys()].indexOf(name));
  const [, , , answer, details] = INDEX.comparisons.find(([a, b, name]) => a === first && b === second && name === measure) ?? [];
  const gaps = gapsOn(measure, pair);
  const choice = (side) => button(
    `${side === "better" ? "Better" : "Worse"} on ${count(onSide(gaps, side).length)}`, () => change({ ...pair, measure, side, page: null }),
    { id: `${measure}-${side}`, "aria-pressed": String(pair.measure === measure && (pair.side ?? side) === side) },
  );
  return h(
    "div.card", h("h2", MEASURES[measure].title, " ", answer && pill(answer)),
    h("p.subtitle", details ?? "This report has no estimate of their difference."),
    answer !== "not comparable" && h("div.controls", choice("better"), choice("worse")),
  );
}

function compareScreen(view) {
  const pair = comparisonOf(view);
  const items = differingTasks(view);
  const total = gapsOn(pair.measure, pair).length;
  const which = pair.side ? `${pair.first} is ${pair.side}` : "they differ";
  return [
    h("div.cards.tiles", { id: "differences" }, Object.keys(MEASURES).map((measure) => differenceView(pair, measure))),
    card(
      `${MEASURES[pair.measure].title}: the tasks on which ${which}`,
      listView({ view: pair, items, total, noun: "task", columns: comparisonColumns(pair), keysOf: ({ task }) => ({ task }) }),
    ),
  ];
}
