// An agent's conversation, step by step.

const dollars = (cost) => `$${cost.toFixed(cost < 0.1 ? 4 : 2)}`;
const failureText = (failure) => failure && `${withSpaces(failure.kind)} (owner: ${failure.owner}). ${failure.message}`;
const seconds = (stages = {}) => Object.entries(stages).map(([name, value]) => `${withSpaces(name)} ${value.toFixed(1)} s`).join(", ");

function usageText(usage) {
  if (!usage) return null;
  const cost = usage.cost == null ? "cost unknown" : dollars(usage.cost);
  return `${plural(usage.calls, "call")}, ${plural(usage.input_tokens + usage.output_tokens, "token")}, ${cost}`;
}

const callView = ([name, given]) =>
  h("div.call", h("b", name), given.map(([key, value]) => h("div", given.length > 1 && h("small", key), h("pre", value))));

// Some agents write their commands in Markdown fences, among their prose.
const replyView = (content) =>
  content.split(/^```.*\n([^]*?)^``` *$/m).map((part, index) => part.trim() && (index % 2 ? h("pre", part) : h("pre.prose", part.trim())));

function messageViews(conversation) {
  let spent = 0;
  return conversation.map(({ role, content, calls, step, tokens, cost, edits }) => {
    spent += cost ?? 0;
    const usage = [tokens > 0 && plural(tokens, "token"), cost > 0 && `${dollars(cost)}, and ${dollars(spent)} so far`];
    return h(
      `div.message.${role}`, step && { "data-at": `step-${step}` },
      h(
        "p", h("b", step ? `Step ${step}` : role),
        edits && h("span.pill.amber", edits.length ? `edits ${edits.join(", ")}` : "edits a file"),
        h("small", usage.filter(Boolean).join(" · ")),
      ),
      content && (role === "assistant" ? replyView(content) : h("pre", content)), calls.map(callView),
    );
  });
}

function conversationView({ attempt, conversation }, linkTo) {
  const steps = conversation.filter((message) => message.step);
  const edits = steps.filter((message) => message.edits).map(({ step }) => [h("a.more", { href: linkTo(`step-${step}`) }, `step ${step}`), " "]);
  return section(
    "Conversation", conversation.length ? plural(steps.length, "step") : "none saved", Boolean(attempt?.failure),
    attempt && definitionList({
      Program: attempt.agent_version, Ended: withSpaces(attempt.exit_reason), Notes: attempt.notes.join(" "),
      Failure: failureText(attempt.failure), Usage: usageText(attempt.usage), Time: seconds(attempt.seconds),
      Edits: edits.length > 0 && edits,
    }),
    messageViews(conversation),
  );
}

function searchesView(row, attempt, linkTo) {
  const searches = attempt?.answer_searches ?? [];
  const entry = ({ kind, step, command, found }) =>
    h("div", h("p", pill(found ? "found" : "searched"), " ", h("a.more", { href: linkTo(`step-${step}`) }, `Step ${step}`), `, ${withSpaces(kind)}`), h("pre", command));
  const got = searches.some((search) => search.found);
  const effect = got ? "The attempt does not count as resolved. Its patch is scored like any other." : "There is no sign that it found the fix.";
  return searches.length > 0 && section("Search for the answer", row.search, true, h("p.caption", effect), searches.map(entry));
}
