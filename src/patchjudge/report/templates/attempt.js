// One attempt in full: its verdict and the reasons, then the evidence.

const MOST_PLACES = 8;
const ABOUT_THE_TESTS = /^(tests-|not-applied$)/;
// What must be applied to run a finding's script, where that is not the patch and the hidden tests.
const APPLIED = new Map([["own-tests-fail", "only the patch"], ["own-tests-pass-before", "only the patch's tests"]]);

function deductionView({ cause, points }, score, linkTo) {
  const findings = score.findings.map((finding, number) => ({ ...finding, number })).filter((finding) => finding.rule === cause);
  const places = findings.slice(0, MOST_PLACES).map((finding) => h("a.more", { href: linkTo(`finding-${finding.number}`) }, placeOf(finding) || "the finding"));
  return h(
    "li",
    h("b", points ? `−${points.toFixed(1)}` : "0"),
    h(
      "div", h("code", cause), " ", withCode(MEANINGS.get(cause) ?? findings[0]?.message ?? ""),
      cause === "may-fail-tests" && score.doubts.length > 0 && h("ul.notes", score.doubts.map((doubt) => h("li", doubt))),
      h(
        "div.places", places, findings.length > MOST_PLACES && `and ${findings.length - MOST_PLACES} more`,
        ABOUT_THE_TESTS.test(cause) && h("a.more", { href: linkTo("tests") }, "the test evidence"),
      ),
    ),
  );
}

function verdictCard(row, { score }, linkTo) {
  const scored = score?.value != null;
  const unscored = `It has no score (${withSpaces(score?.unscored_reason ?? "pending")}), which says nothing against it.`;
  const charged = new Set(score?.deductions.map((lost) => lost.cause));
  const free = [...new Set(score?.findings.map((finding) => finding.rule))].filter((rule) => !charged.has(rule));
  const causes = scored ? [...score.deductions, ...free.map((cause) => ({ cause, points: 0 }))] : [];
  return h(
    "div.card",
    h(
      "p.headline", h("span.total", scored ? score.value.toFixed(1) : "–"), h("small", "of 100"),
      pill(score?.verdict ?? "unscored"), pill(row.tests, `tests: ${withSpaces(row.tests)}`), row.standing === "shown_wrong" && standingPill(row),
    ),
    h("p.why", scored ? withCode(score.why) : unscored),
    score?.how_sure && h("p.subtitle", withCode(score.how_sure)),
    causes.length > 0 && [h("h2", "Where the points went"), h("ul.deductions", causes.map((lost) => deductionView(lost, score, linkTo)))],
  );
}

function factsCard(row, { score, scorers, ran }) {
  const gauge = ([name, value]) => h("div.gauge", h("span", withSpaces(name)), meter(value / 10, "blue"), h("span", value.toFixed(1)));
  return h(
    "div.card",
    score?.dimensions && [h("h2", "Dimensions, out of 10"), Object.entries(score.dimensions).map(gauge)],
    definitionList({
      "What ran": ran,
      "Not counted": score?.value != null && row.score === null && "it is from an earlier rubric",
      Failure: failureText(score?.failure),
      Judge: score && `${score.judge}${score.author ? `, overridden by ${score.author}` : ""}`,
      Spread: score?.spread != null && `${score.spread} points between samples`,
      "Chance to pass": ["not_run", "error"].includes(row.tests) && score?.p_resolved != null && `${Math.round(100 * score.p_resolved)}%, by reading`,
      "It read": score?.evidence_used.map(withSpaces).join(", "),
      Scorers: scorers.map((each) => `${each.judge}: ${each.value ?? "unscored"}`).join(", "),
    }),
  );
}

function proofView(finding, number, linkTo) {
  if (!finding.reproduce) return null;
  const example = finding.counterexample;
  const result = (title, text, colour) => text && h(`div.${colour}`, h("small", title), h("p", withCode(text)));
  return h(
    `div.card.proof.${colourOf(finding.severity)}`, { "data-at": `proof-${number}` },
    h("div.card-header", h("h2", finding.severity === "blocker" ? "Shown wrong by running it " : "Shown by running it ", h("code", finding.rule)), finding.path && h("a.more", { href: linkTo(`finding-${number}`) }, placeOf(finding))),
    example
      ? [h("small", "The input"), h("pre", example.input), h("div.results", result("The base", example.base, "grey"), result("The reference", example.reference, "green"), result("This patch", example.patch, "red"))]
      : h("p", withCode(finding.message)),
    h("div.card-header", h("small", `To see it, run this where the task's tests run, with ${APPLIED.get(finding.rule) ?? "the patch and the hidden tests"} applied.`), h("div.controls", copyButton("Copy the script", finding.reproduce))),
    h("pre", { tabindex: 0 }, finding.reproduce),
  );
}

function testsView(row, tests) {
  if (!tests) return section("Test evidence", "no test ran", false, { "data-at": "tests" });
  const tally = (each) => each && `${each.passed} of ${each.passed + each.failed.length} pass`;
  const failed = [tests.fail_to_pass, tests.pass_to_pass].flatMap((each) => each?.failed ?? []);
  const checks = tests.checks.map((check) => h("div", pill(check.state), ` ${check.name}`, check.detail && withCode(`: ${check.detail}`)));
  return section(
    "Test evidence", withSpaces(row.tests), !tests.published, { "data-at": "tests" },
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
    failed.length > 0 && [h("h3", "Not passing"), h("pre", failed.join("\n"))],
    tests.log && [h("h3", "Log"), h("pre", { tabindex: 0 }, tests.log)],
  );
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

const issueView = (task) => section("Issue", "", true, h("pre.issue", { tabindex: 0 }, task.issue));

// Opened from the list of attempts, it steps through that list and returns to it. Otherwise, the same for its task.
function attemptHeader(view, row) {
  const around = without(view, ...ATTEMPT_KEYS, "at");
  const inList = listOf(view) === "attempts";
  const rows = inList ? listedAttempts(view) : bestFirst(ROWS_OF_TASK.get(row.task));
  const position = rows.indexOf(row);
  const step = (to) => position >= 0 && rows[to] && link({ ...around, page: inList ? pageOf(to) : view.page, ...attemptKeys(rows[to]) });
  const others = ROWS_OF_TASK.get(row.task).length - 1;
  return viewHeader({
    up: inList ? ["Attempts", link(around)] : ["Task", link({ ...around, task: row.task })],
    title: row.task,
    subtitle: [
      "By ", h("a.more", { href: link({ agent: row.agent }) }, nameOf(row)),
      others > 0 && [" · ", h("a.more", { href: link({ task: row.task, left: nameOf(row) }), id: "others" }, `beside the ${plural(others, "other attempt")} at this task`)],
    ],
    steps: [step(position - 1), step(position + 1)],
  });
}

async function attemptScreen(view) {
  const row = attemptOf(view);
  const details = await loadDetails(row);
  if (!details) return [attemptHeader(view, row), h("p.card", NO_ROOM)];
  const { task, score, attempt } = details;
  const linkTo = (at) => link({ ...view, at });
  return [
    attemptHeader(view, row),
    h("div.split", verdictCard(row, details, linkTo), factsCard(row, details)),
    score?.findings.map((finding, number) => proofView(finding, number, linkTo)),
    searchesView(row, attempt, linkTo),
    score?.explanation && !score.doubts.length && section(score.author ? "Reason for the override" : "The judge's reasoning", "", true, h("pre", score.explanation)),
    h(
      "div.cards.patches",
      attemptPatchView(row, details, { heading: h("h2", "Patch"), linkTo }),
      task.reference && patchView({ heading: h("h2", "Reference"), name: `${row.task}.reference`, patch: task.reference }),
    ),
    issueView(task),
    testsView(row, details.tests),
    conversationView(details, linkTo),
    historyView(details.history),
  ];
}
