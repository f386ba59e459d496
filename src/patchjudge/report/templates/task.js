// One task: every patch, with equal ones grouped, and any two side by side.

const REFERENCE = "(reference)";
const MOST_GROUPS = 200;
const bestFirst = (rows) => rows.toSorted((a, b) => (b.score ?? -1) - (a.score ?? -1));

// The two that the address names. Otherwise the compared agents' patches, or the best beside the reference.
function sidesOf(view, rows, hasReference) {
  const names = [...rows.map(nameOf), ...(hasReference ? [REFERENCE] : [])];
  const side = (given, agent, otherwise) => {
    const name = given ? named(given, names) : agent ? names[rows.findIndex((row) => row.agent === agent)] : otherwise;
    if (!name) throw new BadLink(`“${view.task}” has no patch by “${given ?? agent}”.`);
    return name;
  };
  const left = side(view.left, view.first, names[0]);
  const { change } = rows[names.indexOf(left)] ?? {};
  const unlike = rows.find((row) => row.change !== change);
  return { names, left, right: side(view.right, view.second, hasReference ? REFERENCE : unlike ? nameOf(unlike) : names.at(-1)) };
}

function groupsView(view, rows, sides) {
  const groups = [...groupBy(rows, (row) => row.change ?? `row ${row.number}`).values()];
  const around = without(view, "at");
  const groupView = (group) => {
    const [best] = group;
    const chosen = (side) => group.some((row) => nameOf(row) === sides[side]);
    const choose = (side) => button(side === "left" ? "Left" : "Right", () => change({ [side]: nameOf(best) }).then(() => byId(side)?.focus()), { "aria-pressed": String(chosen(side)) });
    const results = [...groupBy(group, (row) => `${row.standing} ${row.score}`).values()].map((same) => h(
      "div.result", h("b", scoreText(same[0])), h("span", standingPill(same[0])),
      h("div.names", same.map((row) => h("a.more", { href: link({ ...(listOf(view) === "attempts" ? {} : around), ...attemptKeys(row) }) }, nameOf(row)))),
    ));
    const notes = [group.length > 1 && `${count(group.length)} equal patches`, best.change === 0 && "the same change as the reference", remarksOf(best)];
    return h("li", h("div", results, h("small", notes.filter(Boolean).join(" · "))), h("div.controls", choose("left"), choose("right")));
  };
  return card(
    "All patches, the best first",
    h("ol.groups", groups.slice(0, MOST_GROUPS).map(groupView)),
    groups.length > MOST_GROUPS && h("p.caption", `${count(groups.length - MOST_GROUPS)} more are in the menus and in the list of attempts.`),
  );
}

function auditView(name, audit) {
  const line = (text) => h(`div.line.${LINE_KINDS[text[0]] ?? "kept"}`, h("i"), h("i"), h("i", text[0]), h("span", text.slice(1)));
  const mutant = (diff) => h("div.file.code", diff.split("\n").slice(2).filter(Boolean).map((text) => (text.startsWith("@@") ? h("div.hunk", text) : line(text))));
  const problem = ({ flaw, message, diff }) => h("div.finding.amber", h("span.pill.amber", flaw), " ", withCode(message), diff && mutant(diff));
  const mutants = audit.mutants ? ` It tested ${plural(audit.mutants, "mutant")} of the reference.` : "";
  return section("Audit", auditText(name), audit.problems.length > 0, audit.problems.map(problem), h("p.caption", `The audit looked for: ${audit.checked.join(", ") || "nothing"}.${mutants}`));
}

async function sideView(view, rows, task, sides, side) {
  const menu = h("select", { id: side, "aria-label": `The patch on the ${side}`, input: ({ target }) => change({ [side]: target.value }) }, sides.names.map((name) => option(name)));
  menu.value = sides[side];
  const row = rows[sides.names.indexOf(sides[side])];
  if (!row) return patchView({ heading: menu, name: `${view.task}.reference`, patch: task.reference, summary: h("p.summary", "The task's own fix.") });
  const details = await loadDetails(row);
  if (!details) return patchView({ heading: menu, absent: NO_ROOM });
  const linkTo = (at) => link({ ...view, ...attemptKeys(row), at });
  const summary = h("p.summary", h("b", scoreText(row)), standingPill(row), withCode(details.score?.why ?? ""), " ", h("a.more", { href: linkTo(null) }, "Open the attempt"));
  return attemptPatchView(row, details, { heading: menu, linkTo, summary });
}

// Opened from a comparison, it steps through the tasks on which the two agents differ.
function taskHeader(view, rows) {
  const comparing = listOf(view) === "compare";
  const around = { ...without(view, "task", "left", "right", "at"), view: comparing ? "compare" : "tasks" };
  const tasks = comparing ? differingTasks(view).map(({ task }) => task) : listedTasks(view);
  const position = tasks.indexOf(view.task);
  const step = (to) => position >= 0 && tasks[to] && link({ ...around, page: pageOf(to), task: tasks[to] });
  const passed = rows.filter((row) => row.tests === "passed").length;
  return viewHeader({
    up: [comparing ? "Comparison" : "Tasks", link(around)],
    title: view.task,
    subtitle: `${plural(rows.length, "attempt")}, ${plural(distinctChanges(rows), "distinct patch")}. ${count(passed)} passed the tests, and ${count(rows.filter((row) => row.mergeable).length)} could be merged.`,
    steps: [step(position - 1), step(position + 1)],
  });
}

async function taskScreen(view) {
  const rows = bestFirst(ROWS_OF_TASK.get(view.task));
  const { task } = (await loadDetails(ROWS_OF_TASK.get(view.task)[0])) ?? {};
  const sides = sidesOf(view, rows, Boolean(task?.reference));
  const shown = sides.names.length > 1 ? ["left", "right"] : ["left"];
  const patches = await Promise.all(shown.map((side) => sideView(view, rows, task, sides, side)));
  return [taskHeader(view, rows), task?.audit && auditView(view.task, task.audit), task && issueView(task), h("div.cards.patches", patches), groupsView(view, rows, sides)];
}
