// One agent: its figures, what became of its patches, where its points went and what it cost.

// Every finding and other cause of lost points among the scored rows, the costliest first.
function lossesView(title, rows, filters) {
  const scored = rows.filter((row) => row.score !== null);
  const totals = new Map();
  for (const row of scored) {
    for (const cause of causesOf(row)) {
      const { attempts, points } = totals.get(cause) ?? { attempts: 0, points: 0 };
      totals.set(cause, { attempts: attempts + 1, points: points + (row.lost.find(([name]) => name === cause)?.[1] ?? 0) });
    }
  }
  const ranked = [...totals].sort(([, a], [, b]) => b.points - a.points || b.attempts - a.attempts);
  const entry = ([cause, { attempts, points }]) => h(
    "li",
    h("div", h("a.more", { href: link({ ...filters, rule: cause }) }, cause), h("small", withCode(MEANINGS.get(cause) ?? ""))),
    h("span", plural(attempts, "attempt")), meter(points / (ranked[0][1].points || 1), "red"), h("b", points ? `−${(points / scored.length).toFixed(2)}` : "0"),
  );
  return scored.length > 0 && card(
    title, ranked.length ? h("ol.losses", ranked.map(entry)) : h("p", "No point was lost."),
    h("p.caption", `Mean points lost, over ${plural(scored.length, "scored attempt")}.`),
  );
}

function standingsCard(name, rows) {
  const groups = groupBy(rows, (row) => row.standing);
  const entry = ([standing, { title, meaning }]) =>
    h(`li.${standing}`, h("a.more", { href: link({ who: name, standing }) }, `${count(groups.get(standing).length)} ${title.toLowerCase()}`), " ", h("small", meaning));
  return card("What became of its patches", standingsBar(rows), h("ul.legend.tall", [...STANDINGS].filter(([standing]) => groups.has(standing)).map(entry)));
}

function agentScreen({ agent: name }) {
  const [agent, rows, names] = [AGENTS.get(name), ROWS_OF_AGENT.get(name), [...AGENTS.keys()]];
  const position = names.indexOf(name);
  const rival = names[position === 0 ? 1 : 0];
  const passed = rows.filter((row) => row.tests === "passed");
  const figure = ([title, value, ...notes]) => h("div.card", h("small", title), h("p.total", value), h("small", notes.filter(Boolean).join("; ")));
  const known = Object.keys(agent.spent).length > 0;
  return [
    viewHeader({
      up: ["Overview", link({})],
      title: name,
      subtitle: [
        h("a.more", { href: link({ who: name }) }, plural(rows.length, "attempt")), `, judged by ${agent.judge}`,
        rival && [" · ", h("a.more", { href: link({ first: name, second: rival }) }, "compare it with another agent")],
      ],
      steps: [position - 1, position + 1].map((to) => names[to] && link({ agent: names[to] })),
    }),
    h("div.cards.tiles", agent.figures.map(figure)),
    h(
      "div.split", standingsCard(name, rows),
      h("div.card", h("h2", "What it cost"), known ? definitionList(agent.spent) : h("p.subtitle", "No cost is recorded."), h("h2", "How far to trust this"), h("p.subtitle", agent.trust, " ", agent.ran)),
    ),
    lossesView("Where the points went, in patches that passed the tests", passed, { who: name, tests: "passed" }),
    passed.length < rows.length && lossesView("Where the points went, in all attempts", rows, { who: name }),
  ];
}
