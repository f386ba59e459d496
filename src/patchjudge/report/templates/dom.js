// The data, and the only way that it enters the document: as text nodes.

const byId = (id) => document.getElementById(id);
const INDEX = JSON.parse(byId("index").textContent);
const RULE_REASONS = new Map(Object.entries(JSON.parse(byId("rule-reasons").textContent)));
const ROWS = INDEX.rows.map(([task, agent, attempt, run, patch, tests, score, verdict, rules, search], number) => ({
  number, attempt, run, patch, tests, score, verdict,
  search: { searched: "searched for the answer", found: "got the answer" }[search],
  task: INDEX.tasks[task],
  agent: INDEX.agents[agent],
  rules: rules.map((rule) => INDEX.rules[rule]),
}));

const COLOURS = {
  green: ["merge", "ahead", "probably ahead", "done"],
  blue: ["passed"],
  violet: ["unverified"],
  amber: ["minor", "timeout", "out_of_time", "searched"],
  red: ["rework", "failed", "tampered", "not_applied", "behind", "probably behind", "blocker", "major", "found"],
};
const colourOf = (state) => Object.keys(COLOURS).find((colour) => COLOURS[colour].includes(state)) ?? "grey";
const withSpaces = (name) => name.replaceAll("_", " ");

// Control characters are spelled out, so that none can hide or reorder what a reader sees.
const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const escapeCharacter = (character) => `\\u{${character.charCodeAt(0).toString(16)}}`;
const printable = (text) => String(text).replaceAll("\r\n", "\n").replace(CONTROL_CHARACTERS, escapeCharacter);

// h("a.pill", { href }, ...children): children that are null, undefined or false are left out.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(3)) {
    if (child == null || child === false) continue;
    if (child instanceof Node) element.append(child);
    else if (typeof child !== "object") element.append(printable(child));
    else for (const [name, value] of Object.entries(child)) {
      if (typeof value === "function") element.addEventListener(name, value);
      else if (value !== false) element.setAttribute(name, value);
    }
  }
  return element;
}

const nameOf = (row) => (row.attempt > 1 ? `${row.agent} #${row.attempt}` : row.agent);
const pill = (state, text = withSpaces(state)) => h(`span.pill.${colourOf(state)}`, text);
const option = (value, text = value) => h("option", { value }, text);

// All state is in the address, so every view can be linked to.
const viewState = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function linkTo(changes) {
  const next = viewState();
  for (const [name, value] of Object.entries(changes)) {
    if (value === "" || value == null) next.delete(name);
    else next.set(name, value);
  }
  return `#${next}`;
}

const attemptKeys = (row) => ({
  task: row?.task, agent: row?.agent, attempt: row?.attempt > 1 ? row.attempt : null, run: row?.run || null,
});
