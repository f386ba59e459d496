// The index of all attempts, and their details, which are unpacked on demand.

const INDEX = JSON.parse(byId("index").textContent);
const MEANINGS = new Map(Object.entries(INDEX.meanings));
const STANDINGS = new Map(Object.entries(INDEX.standings).map(([name, [title, meaning]]) => [name, { title, meaning }]));
const SEARCHES = { searched: "searched for the answer", found: "got the answer" };
const ROWS = INDEX.rows.map(([task, agent, attempt, run, patch, tests, score, verdict, rules, lost, search, standing, resolved, mergeable], number) => ({
  number, attempt, run, patch, tests, score, verdict, standing, resolved, mergeable,
  task: INDEX.tasks[task],
  agent: INDEX.agents[agent].name,
  rules: rules.map((rule) => INDEX.causes[rule]),
  lost: lost.map(([cause, points]) => [INDEX.causes[cause], points]),
  search: SEARCHES[search],
  change: INDEX.changes[number] ?? null,
}));

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.get(key(item))?.push(item) ?? groups.set(key(item), [item]);
  return groups;
}

const AGENTS = new Map(INDEX.agents.map((agent) => [agent.name, agent]));
const ROWS_OF_TASK = groupBy(ROWS, (row) => row.task);
const ROWS_OF_AGENT = groupBy(ROWS, (row) => row.agent);
const FLAWS = new Map(INDEX.tasks.map((task, number) => [task, INDEX.flaws[number]]));
const causesOf = (row) => new Set([...row.rules, ...row.lost.map(([cause]) => cause)]);

// It tells an attempt from every other at its task.
function nameOf(row) {
  const twin = (other) => other !== row && other.agent === row.agent && other.attempt === row.attempt;
  const pooled = INDEX.runs.length > 1 && ROWS_OF_TASK.get(row.task).some(twin);
  return row.agent + (row.attempt > 1 ? ` #${row.attempt}` : "") + (pooled ? ` in ${INDEX.runs[row.run]}` : "");
}

const scoreText = (row) => row.score?.toFixed(1) ?? "–";
const standingPill = (row) => {
  const { title, meaning } = STANDINGS.get(row.standing);
  return h(`span.pill.${row.standing}`, { title: meaning }, title.toLowerCase());
};
const standingsBar = (rows) => {
  const groups = groupBy(rows, (row) => row.standing);
  const parts = [...STANDINGS].filter(([name]) => groups.has(name));
  const label = parts.map(([name, { title }]) => `${count(groups.get(name).length)} ${title.toLowerCase()}`).join(", ");
  return h("span.meter", { role: "img", "aria-label": label, title: label }, parts.map(([name]) => h(`i.${name}`, { style: `flex:${groups.get(name).length}` })));
};

const bytesOf = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));
const NO_ROOM = "This page has no room for these details. Make one for fewer agents, with --agent.";
let chunks = null;

// Null past the page's limit on size.
async function loadDetails(row) {
  chunks ??= byId("chunks").textContent.split(" ");
  const chunk = chunks[INDEX.chunks[row.number]];
  if (!chunk) return null;
  const unpacked = new Blob([bytesOf(atob(chunk))]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { tasks, patches, attempts } = await new Response(unpacked).json();
  const details = attempts[row.number];
  return { ...details, task: tasks[details.task], patch: patches[details.patch] };
}
