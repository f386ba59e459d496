// The address decides what is shown; the controls and keys change the address.

const dialog = byId("attempt");
const REVERSED = { ahead: "behind", behind: "ahead" };
let openRow = null;

// Unlike a followed link, this adds nothing to the browser's history.
function navigate(changes) {
  history.replaceState(null, "", linkTo(changes));
  render();
}

function render() {
  const view = viewState();
  showTable(view);
  if (byId("comparison")) showComparison(view);
  const wanted = (row) =>
    row.task === view.get("task") && row.agent === view.get("agent") &&
    row.attempt === Number(view.get("attempt") ?? 1) && row.run === Number(view.get("run") ?? 0);
  showAttempt(ROWS.find(wanted) ?? null);
}

function showComparison(view) {
  const [first, second] = ["first", "second"].map((side, place) => {
    const named = INDEX.agents.indexOf(view.get(side));
    return (byId(side).selectedIndex = named < 0 ? INDEX.comparisons[0][place] : named);
  });
  const found = INDEX.comparisons.filter(([a, b]) => (a === first && b === second) || (a === second && b === first));
  const card = ([a, , measure, answer, details]) => {
    const reversed = a !== first;
    const conclusion = reversed ? answer.replace(/ahead|behind/, (word) => REVERSED[word]) : answer;
    return h("div", h("b", measure), pill(conclusion), h("p", reversed && `Seen from ${INDEX.agents[a]}: `, details));
  };
  byId("differences").replaceChildren(...(found.length ? found.map(card) : [h("p", "These two were not compared.")]));
}

async function showAttempt(row) {
  if (row === openRow) return;
  const previous = openRow;
  openRow = row;
  if (!row) {
    dialog.close();
    return byId(`row-${previous.number}`)?.focus();
  }
  const details = await loadDetails(row);
  if (row !== openRow) return;
  const button = (text, key, click, disabled = false) => h("button", { type: "button", title: key, click, disabled }, text);
  const header = h(
    "header",
    h("div", h("h2", { id: "attempt-title" }, row.task), h("p", nameOf(row), INDEX.runs.length > 1 && ` in ${INDEX.runs[row.run]}`)),
    button("Previous", "k", () => openNeighbour(-1), !neighbour(-1)),
    button("Next", "j", () => openNeighbour(1), !neighbour(1)),
    button("Close", "Esc", () => navigate(attemptKeys(null))),
  );
  dialog.replaceChildren(header, attemptView(row, details));
  if (!dialog.open) dialog.showModal();
  dialog.focus();
  dialog.scrollTop = 0;
}

const neighbour = (direction) => listedRows[listedRows.indexOf(openRow) + direction];

function openNeighbour(direction) {
  const row = neighbour(direction);
  const page = Math.floor(listedRows.indexOf(row) / PAGE_SIZE) + 1;
  if (row) navigate({ ...attemptKeys(row), page: page > 1 ? page : null });
}

function onKey(event) {
  if (event.key === "Enter" && event.target === filterControl("q")) {
    event.preventDefault();
    byId("list").querySelector("a")?.focus();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const direction = { j: 1, k: -1 }[event.key];
  if (direction && openRow) {
    openNeighbour(direction);
  } else if (direction) {
    const links = [...byId("list").querySelectorAll("a")];
    links[links.indexOf(document.activeElement) + direction]?.focus();
  } else if (event.key === "/" && !openRow) {
    event.preventDefault();
    filterControl("q").focus();
  }
}

function onAddressChange() {
  render();
  const view = viewState();
  if (!openRow && ["q", ...Object.keys(FILTERS)].some((name) => view.has(name))) byId("attempts").scrollIntoView();
}

buildTable();
for (const side of byId("comparison") ? ["first", "second"] : []) {
  for (const agent of INDEX.agents) byId(side).append(option(agent));
  byId(side).addEventListener("input", () => navigate({ first: byId("first").value, second: byId("second").value }));
}
dialog.addEventListener("cancel", () => navigate(attemptKeys(null)));
document.addEventListener("keydown", onKey);
addEventListener("hashchange", onAddressChange);
onAddressChange();
