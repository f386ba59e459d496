// The sortable, filterable table, a page at a time so that its size does not matter.

const PAGE_SIZE = 25;
const VERDICT_ORDER = ["unscored", "rework", "unverified", "minor", "merge"];
const COLUMNS = {
  Task: (row) => row.task,
  Agent: (row) => row.agent,
  Tests: (row) => row.tests,
  Score: (row) => row.score ?? -1,
  Verdict: (row) => VERDICT_ORDER.indexOf(row.verdict),
  Findings: (row) => row.rules.length,
};
const distinct = (read) => [...new Set(ROWS.map(read))].sort();
const FILTERS = {
  who: ["All agents", INDEX.agents, (row, value) => row.agent === value],
  tests: ["Any tests", distinct((row) => row.tests), (row, value) => row.tests === value],
  verdict: ["Any verdict", distinct((row) => row.verdict), (row, value) => row.verdict === value],
  rule: ["Any findings", [...INDEX.rules].sort(), (row, value) => row.rules.includes(value)],
};
const filterControl = (name) => byId("filters").querySelector(`[name=${name}]`);

let listedRows = ROWS;

function filteredRows(view) {
  let rows = [...ROWS];
  for (const [name, [, , matches]] of Object.entries(FILTERS)) {
    if (view.has(name)) rows = rows.filter((row) => matches(row, view.get(name)));
  }
  for (const word of (view.get("q") ?? "").toLowerCase().match(/\S+/g) ?? []) {
    rows = rows.filter((row) => [row.task, row.agent, row.patch, row.search, ...row.rules].join(" ").toLowerCase().includes(word));
  }
  const sort = view.get("sort") ?? "";
  const column = Object.keys(COLUMNS).find((name) => sort.endsWith(name));
  const [key, sign] = [COLUMNS[column], sort.startsWith("-") ? -1 : 1];
  return column ? rows.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b)))) : rows;
}

function rowView(row) {
  const href = linkTo(attemptKeys(row));
  const remarks = [...(row.search ? [row.search] : []), ...(row.patch === "captured" ? [] : [`${row.patch} patch`]), ...row.rules].join(", ");
  return h(
    "tr", { click: (event) => event.target.closest("a") || location.assign(href) },
    h("td", h("a", { href, id: `row-${row.number}` }, row.task)),
    h("td", { title: row.agent }, nameOf(row)),
    h("td", pill(row.tests)),
    h("td", row.score?.toFixed(1) ?? "–"),
    h("td", pill(row.verdict)),
    h("td", { title: remarks }, remarks),
  );
}

function showTable(view) {
  listedRows = filteredRows(view);
  const last = Math.max(1, Math.ceil(listedRows.length / PAGE_SIZE));
  const page = Math.min(Math.max(parseInt(view.get("page")) || 1, 1), last);
  const rows = listedRows.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  byId("list").tBodies[0].replaceChildren(...rows.map(rowView));
  for (const name of ["q", ...Object.keys(FILTERS)]) filterControl(name).value = view.get(name) ?? "";
  for (const heading of byId("list").querySelectorAll("th")) {
    const order = { [heading.textContent]: "ascending", [`-${heading.textContent}`]: "descending" };
    heading.setAttribute("aria-sort", order[view.get("sort")] ?? "none");
  }
  const [shown, all] = [listedRows, ROWS].map((each) => each.length.toLocaleString("en"));
  byId("count").textContent = `${shown} of ${all} attempts, page ${page} of ${last}`;
  for (const [id, target] of [["previous-page", page - 1], ["next-page", page + 1]]) {
    Object.assign(byId(id), { disabled: target < 1 || target > last, onclick: () => navigate({ page: target }) });
  }
}

function buildTable() {
  const sortBy = (name) => () => navigate({ sort: viewState().get("sort") === name ? `-${name}` : name, page: null });
  const heading = (name) => h("th", { scope: "col" }, h("button", { type: "button", click: sortBy(name) }, name));
  byId("list").tHead.append(h("tr", Object.keys(COLUMNS).map(heading)));
  for (const [name, [all, values]] of Object.entries(FILTERS)) {
    for (const each of [option("", all), ...values.map((value) => option(value))]) filterControl(name).append(each);
  }
  byId("filters").addEventListener("input", ({ target }) => navigate({ [target.name]: target.value, page: null }));
}
