// The address holds the whole view, so that every view can be linked to. A view is an object of its keys.

class BadLink extends Error {}

const LISTS = ["overview", "attempts", "tasks", "compare", "tables"];
const FILTER_KEYS = ["q", "who", "standing", "tests", "verdict", "rule"];
const ATTEMPT_KEYS = ["task", "agent", "attempt", "run"];
const among = (values, noun) => ({ noun, values: [...values] });
const AN_AGENT = among(AGENTS.keys(), "agent");
// For a key that names something, what it may name.
const KEYS = {
  view: among(LISTS, "view"),
  task: among(INDEX.tasks, "task"),
  agent: AN_AGENT, who: AN_AGENT, first: AN_AGENT, second: AN_AGENT,
  tests: among(INDEX.outcomes, "test outcome"),
  verdict: among(INDEX.verdicts, "verdict"),
  standing: among(STANDINGS.keys(), "standing"),
  rule: among([...INDEX.causes, ...MEANINGS.keys()], "finding"),
  measure: among(["resolved", "mergeable", "merge_score"], "measure"),
  side: among(["better", "worse"], "side"),
  ...Object.fromEntries(["attempt", "run", "left", "right", "q", "sort", "page", "at"].map((key) => [key, null])),
};

// A `+` is itself where that gives a name, and otherwise a space, as most programs write one.
function named(value, names) {
  const fits = (name) => name.length === value.length && name.split("").every((each, at) => each === value[at] || (each === " " && value[at] === "+"));
  return names.includes(value) ? value : names.find(fits);
}

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function readAddress() {
  const view = {};
  for (const part of location.hash.slice(1).split("&").filter(Boolean)) {
    const [, key, value] = part.includes("=") ? part.match(/^([^=]*)=(.*)$/s).map(decode) : [part, "view", decode(part)];
    if (!Object.hasOwn(KEYS, key)) throw new BadLink(`An address has no part called “${key}”.`);
    view[key] = KEYS[key] ? named(value, KEYS[key].values) : value;
    if (view[key] === undefined) throw new BadLink(`This report has no ${KEYS[key].noun} named “${value}”.`);
  }
  return view;
}

function link(keys) {
  const given = Object.entries(keys).filter(([, value]) => value != null && value !== "");
  return `#${given.map(([key, value]) => `${key}=${encodeURIComponent(value)}`).join("&") || "view=overview"}`;
}

const without = (view, ...keys) => Object.fromEntries(Object.entries(view).filter(([key]) => !keys.includes(key)));

// The list that a view shows, or was opened from.
function listOf(view) {
  if (view.view) return view.view;
  if (view.first || view.second) return "compare";
  return [...FILTER_KEYS, "sort"].some((key) => key in view) ? "attempts" : null;
}

function screenOf(view) {
  if (view.task) return view.agent ? "attempt" : "task";
  return view.agent ? "agent" : listOf(view) ?? "overview";
}

const attemptKeys = (row) => ({ task: row.task, agent: row.agent, attempt: row.attempt > 1 ? row.attempt : null, run: row.run || null });

function attemptOf(view) {
  const wanted = (row) => row.agent === view.agent && row.attempt === Number(view.attempt ?? 1);
  const rows = ROWS_OF_TASK.get(view.task).filter(wanted);
  const row = rows.find((each) => each.run === Number(view.run ?? rows[0].run));
  if (!row) throw new BadLink(`This report has no such attempt by “${view.agent}” at “${view.task}”.`);
  return row;
}
