// The lists of attempts and of tasks: sortable, and shown a page at a time so that their size does not matter.

const PAGE_SIZE = 25;
const pageOf = (position) => (position < PAGE_SIZE ? null : Math.floor(position / PAGE_SIZE) + 1);
const searchWords = (view) => view.q?.toLowerCase().match(/\S+/g) ?? [];
const matches = (words, ...texts) => {
  const text = texts.join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
};

// A column has a `title`, the `key` that sorts by it, and its `cell`.
function sorted(items, columns, { sort }) {
  if (!sort) return items;
  const column = columns.find(({ title }) => title === sort.replace(/^-/, ""));
  if (!column) throw new BadLink(`This list has no column named “${sort}”.`);
  const sign = sort.startsWith("-") ? -1 : 1;
  const keyed = items.map((item) => [column.key(item), item]);
  return keyed.sort(([a], [b]) => sign * ((a > b) - (a < b))).map(([, item]) => item);
}

// The first cell of each row links to what `keysOf` names.
function listView({ view, items, total, noun, columns, keysOf }) {
  const last = Math.max(1, Math.ceil(items.length / PAGE_SIZE));
  const page = Math.min(Math.max(parseInt(view.page) || 1, 1), last);
  const heading = ({ title, label = title }, index) => h(
    "th", { scope: "col", "aria-sort": view.sort === title ? "ascending" : view.sort === `-${title}` ? "descending" : "none" },
    button(label, () => change({ sort: view.sort === title ? `-${title}` : title, page: null }), { id: `${screenOf(view)}-sort-${index}` }),
  );
  const rowView = (item) => {
    const href = link({ ...view, ...keysOf(item) });
    const cell = ({ title, label = title, cell }, index) => h("td", { "data-label": label }, index ? cell(item) : h("a", { href }, cell(item)));
    return h("tr", { click: ({ target }) => target.closest("a") || String(getSelection()) || location.assign(href) }, columns.map(cell));
  };
  const turn = (text, to) => button(text, () => change({ page: to }), { id: `${screenOf(view)}-${text}`, disabled: (to < 1 || to > last) && "" });
  return [
    h("table.list", h("thead", h("tr", columns.map(heading))), h("tbody", items.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(rowView))),
    h("div.controls.pager", h("span.count", `${count(items.length)} of ${plural(total, noun)}, page ${page} of ${last}`), last > 1 && [turn("Previous", page - 1), turn("Next", page + 1)]),
  ];
}

const VERDICT_ORDER = ["unscored", "rework", "unverified", "minor", "merge"];
const remarksOf = (row) => [row.search, row.patch !== "captured" && `${row.patch} patch`, ...row.rules].filter(Boolean).join(", ");
const ATTEMPT_COLUMNS = [
  { title: "Task", key: (row) => row.task, cell: (row) => row.task },
  { title: "Agent", key: (row) => row.agent, cell: nameOf },
  { title: "Tests", key: (row) => row.tests, cell: (row) => pill(row.tests) },
  { title: "Score", key: (row) => row.score ?? -1, cell: scoreText },
  { title: "Verdict", key: (row) => VERDICT_ORDER.indexOf(row.verdict), cell: (row) => (row.standing === "shown_wrong" ? standingPill(row) : pill(row.verdict)) },
  { title: "Findings", key: (row) => row.rules.length, cell: (row) => h("small", remarksOf(row)) },
];
const FILTERS = {
  who: ["All agents", [...AGENTS.keys()], (row, value) => row.agent === value],
  standing: ["Any standing", [...STANDINGS.keys()], (row, value) => row.standing === value, withSpaces],
  tests: ["Any tests", INDEX.outcomes, (row, value) => row.tests === value, withSpaces],
  verdict: ["Any verdict", INDEX.verdicts, (row, value) => row.verdict === value],
  rule: ["Any findings", [...INDEX.causes].sort(), (row, value) => causesOf(row).has(value)],
};

function listedAttempts(view) {
  let rows = ROWS;
  for (const [name, [, , has]] of Object.entries(FILTERS)) {
    if (view[name]) rows = rows.filter((row) => has(row, view[name]));
  }
  const words = searchWords(view);
  if (words.length) rows = rows.filter((row) => matches(words, row.task, row.agent, remarksOf(row)));
  return sorted(rows, ATTEMPT_COLUMNS, view);
}

function attemptsScreen(view) {
  const items = listedAttempts(view);
  return [
    MEANINGS.has(view.rule) && h("p.meaning", h("code", view.rule), " ", withCode(MEANINGS.get(view.rule))),
    listView({ view, items, total: ROWS.length, noun: "attempt", columns: ATTEMPT_COLUMNS, keysOf: attemptKeys }),
  ];
}

const distinctChanges = (rows) => new Set(rows.map((row) => row.change).filter((change) => change !== null)).size;
const counting = (title, has) => {
  const key = (task) => ROWS_OF_TASK.get(task).filter(has).length;
  return { title, key, cell: (task) => count(key(task)) };
};
const auditText = (task) => (FLAWS.get(task) ? FLAWS.get(task).join(", ") || "no flaw found" : "not audited");
const TASK_COLUMNS = [
  { title: "Task", key: (task) => task, cell: (task) => task },
  { ...counting("Attempts", () => true), cell: (task) => h("span.tally", count(ROWS_OF_TASK.get(task).length), standingsBar(ROWS_OF_TASK.get(task))) },
  { title: "Distinct", key: (task) => distinctChanges(ROWS_OF_TASK.get(task)), cell: (task) => distinctChanges(ROWS_OF_TASK.get(task)) },
  counting("Passed", (row) => row.tests === "passed"),
  ROWS.some((row) => row.standing === "shown_wrong") && { ...counting("Wrong", (row) => row.standing === "shown_wrong"), label: "Shown wrong" },
  counting("Mergeable", (row) => row.mergeable),
  INDEX.flaws.some(Boolean) && { title: "Audit", key: (task) => FLAWS.get(task)?.length ?? -1, cell: (task) => h("small", auditText(task)) },
].filter(Boolean);

function listedTasks(view) {
  const words = searchWords(view);
  return sorted(INDEX.tasks.filter((task) => matches(words, task, FLAWS.get(task))), TASK_COLUMNS, view);
}

const tasksScreen = (view) =>
  listView({ view, items: listedTasks(view), total: INDEX.tasks.length, noun: "task", columns: TASK_COLUMNS, keysOf: (task) => ({ task }) });
