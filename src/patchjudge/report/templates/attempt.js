// One attempt in full.

const MAX_OTHER_ATTEMPTS = 200;
let chunks = null;

async function loadDetails(row) {
  chunks ??= byId("chunks").textContent.split(" ");
  const chunk = chunks[INDEX.chunks[row.number]];
  if (!chunk) return null;
  const bytes = Uint8Array.from(atob(chunk), (character) => character.charCodeAt(0));
  const { tasks, attempts } = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return { ...attempts[row.number], task: tasks[attempts[row.number].task] };
}

const definitionList = (pairs) =>
  h("dl.facts", Object.entries(pairs).filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
const failureText = (failure) => failure && `${withSpaces(failure.kind)} (owner: ${failure.owner}). ${failure.message}`;
const gauge = (name, share, text, colour) =>
  h("div.gauge", { title: RULE_REASONS.get(name) ?? false }, h("span", name), h("span.meter", h(`i.${colour}`, { style: `width:${100 * share}%` })), h("span", text));
const seconds = (stages = {}) => Object.entries(stages).map(([name, value]) => `${withSpaces(name)} ${value.toFixed(1)} s`).join(", ");
const section = (title, note, open, ...content) => h("details.card", { open: open && "" }, h("summary", title, h("small", note)), content);

function usageText(usage) {
  if (!usage) return null;
  const tokens = (usage.input_tokens + usage.output_tokens).toLocaleString("en");
  return `${usage.calls} calls, ${tokens} tokens, ${usage.cost == null ? "cost unknown" : `$${usage.cost.toFixed(3)}`}`;
}

function scoreCards(row, { score, scorers, ran }) {
  const scored = score?.value != null;
  const overview = h(
    "div.card",
    h("div", h("span.total", scored ? score.value.toFixed(1) : "–"), h("small", "of 100"), pill(score?.verdict ?? "unscored")),
    definitionList({
      Tests: pill(row.tests),
      "What ran": ran,
      Capped: score?.cap && `at ${score.cap.limit} by ${score.cap.cause}`,
      Unscored: !scored && withSpaces(score?.unscored_reason ?? "pending"),
      "Not counted": scored && row.score === null && "it is from an earlier rubric",
      Failure: failureText(score?.failure),
      Judge: score && `${score.judge}${score.author ? `, overridden by ${score.author}` : ""}`,
      Spread: score?.spread != null && `${score.spread} points between samples`,
      "Chance to pass": score?.p_resolved != null && `${Math.round(100 * score.p_resolved)}%, judged without the outcome`,
      Evidence: score?.evidence_used.map(withSpaces).join(", "),
      Scorers: scorers.map((each) => `${each.judge}: ${each.value ?? "unscored"}`).join(", "),
    }),
  );
  if (!scored) return [overview];
  const most = Math.max(10, ...score.deductions.map((lost) => lost.points));
  const dimensions = Object.entries(score.dimensions ?? {}).map(([name, value]) => gauge(withSpaces(name), value / 10, value.toFixed(1), "green"));
  const lost = score.deductions.map(({ cause, points }) => gauge(cause, points / most, `−${points.toFixed(1)}`, "red"));
  return [
    overview,
    dimensions.length > 0 && h("div.card", h("h3", "Dimensions, out of 10"), dimensions),
    h("div.card", h("h3", "Where the points went"), lost.length ? lost : h("p.caption", "No deduction is recorded.")),
  ];
}

function testsView(row, tests) {
  if (!tests) return section("Test evidence", "no test ran", false);
  const tally = (each) => each && `${each.passed} of ${each.passed + each.failed.length} pass`;
  const failed = [tests.fail_to_pass, tests.pass_to_pass].flatMap((each) => each?.failed ?? []);
  const checks = tests.checks.map((check) => h("div", pill(check.state), ` ${check.name}${check.detail && `: ${check.detail}`}`));
  return section(
    "Test evidence", withSpaces(row.tests), !tests.published,
    definitionList({
      Source: tests.published && "A supplied outcome. No test ran here.",
      "Should now pass": tally(tests.fail_to_pass),
      "Should still pass": tally(tests.pass_to_pass),
      "Official rule": tests.swebench_resolved != null && (tests.swebench_resolved ? "resolved" : "not resolved"),
      Failure: failureText(tests.failure),
      "Applied with": tests.applied_with,
      Sandbox: tests.environment && [tests.environment.sandbox, tests.environment.image, tests.environment.description].filter(Boolean).join(", "),
      Time: seconds(tests.seconds),
      Checks: checks.length > 0 && checks,
    }),
    failed.length > 0 && [h("h4", "Not passing"), h("pre", failed.join("\n"))],
    tests.log && [h("h4", "Log"), h("pre", { tabindex: 0 }, tests.log)],
  );
}

function conversationView({ attempt, conversation }) {
  const message = ({ role, content, calls }) =>
    h(`div.message.${role}`, h("b", role), content && h("pre", content), calls.map(([name, given]) => h("pre", `${name} ${given}`)));
  return section(
    "Conversation", conversation.length ? `${conversation.length} messages` : "none saved", Boolean(attempt?.failure),
    attempt && definitionList({ Program: attempt.agent_version, Ended: withSpaces(attempt.exit_reason), Notes: attempt.notes.join(" "), Failure: failureText(attempt.failure), Usage: usageText(attempt.usage), Time: seconds(attempt.seconds) }),
    conversation.map(message),
  );
}

function searchesView(row, attempt) {
  const searches = attempt?.answer_searches ?? [];
  const entry = ({ kind, step, command, found }) =>
    h("div", pill(found ? "found" : "searched"), ` Step ${step}, ${withSpaces(kind)}`, h("pre", command));
  const got = searches.some((search) => search.found);
  const effect = got ? "The attempt does not count as resolved. Its patch is scored like any other." : "There is no sign that it found the fix.";
  return searches.length > 0 && section("Search for the answer", row.search, true, h("p.caption", effect), searches.map(entry));
}

function historyView(history) {
  const entry = (score) => h(
    "tr",
    h("td", score.time.slice(0, 19).replace("T", " ")), h("td", `${score.judge} ${score.version}`), h("td", score.author ?? ""),
    h("td", score.value ?? "unscored", " ", score.verdict && pill(score.verdict)),
    h("td", failureText(score.failure) ?? score.unscored_reason ?? score.explanation.slice(0, 300)),
  );
  const head = h("thead", h("tr", ["Time (UTC)", "Judge", "Author", "Score", "Reason"].map((name) => h("th", name))));
  const note = `${history.length} ${history.length === 1 ? "entry" : "entries"}`;
  return section("Score history", note, history.length > 1, h("div.scroll", h("table.history", head, h("tbody", history.map(entry)))));
}

function otherAttemptsView(row) {
  const sameTask = ROWS.filter((other) => other.task === row.task).sort((a, b) => (b.score ?? -1) - (a.score ?? -1));
  const link = (other) =>
    h("a", { href: linkTo(attemptKeys(other)), "aria-current": String(other === row) }, nameOf(other), " ", pill(other.verdict, other.score?.toFixed(1) ?? "unscored"));
  return sameTask.length > 1 && section("Attempts at this task", sameTask.length, true, h("div.other-attempts", sameTask.slice(0, MAX_OTHER_ATTEMPTS).map(link)));
}

function attemptView(row, details) {
  if (!details) return h("div.stack", h("p", "This page has no room for this attempt's details. Make one for fewer agents, with --agent."));
  const { task, patch, score, attempt } = details;
  const absent = attempt ? "The patch is missing: it could not be captured." : "This attempt has not been made yet.";
  return h(
    "div.stack",
    h("div.cards.summary", scoreCards(row, details)),
    searchesView(row, attempt),
    score?.explanation && section(score.author ? "Reason for the override" : "The judge's reasoning", "", true, h("pre", score.explanation)),
    section("Issue", "", true, h("pre.issue", { tabindex: 0 }, task.issue)),
    h("div.cards.patches", patchView("Patch", patch, score?.findings ?? [], absent), task.reference && patchView("Reference", task.reference, [])),
    testsView(row, details.tests),
    conversationView(details),
    historyView(details.history),
    otherAttemptsView(row),
  );
}
