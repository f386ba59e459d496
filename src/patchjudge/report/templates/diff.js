// A diff, with findings on their lines.

const KEYWORDS = new Set(`and as assert async await break case catch class const continue def defer del elif else end enum
  except export extends false False finally fn for from func function go if impl import in interface is lambda let
  mut new nil None not null or package pass private protected pub public raise return self static struct super switch this
  throw true True try use var void while with yield`.split(/\s+/));
const HASH_COMMENTS = /\.(py|pyi|pyx|rb|sh|toml|ya?ml|cfg)$/;
const SLASH_COMMENTS = /\.([cm]?[jt]sx?|go|rs|java|kt|cs|c|h|cc|[ch]pp|php)$/;
const tokens = (comment) => new RegExp(`(${comment}.*)|(""".*?"""|"(?:[^"\\\\]|\\\\.)*"|'(?:[^'\\\\]|\\\\.)*')|(\\b\\d[\\w.]*)|\\w+`, "g");
const SYNTAX = [[HASH_COMMENTS, tokens("#")], [SLASH_COMMENTS, tokens("(?://|/\\*|^\\s*\\*(?= |/|$))")]];
const LINE_KINDS = { "+": "added", "-": "removed", " ": "kept" };
const OPEN_FILES = 12;

// One line at a time, since a hunk can start inside a string.
function highlight(text, pattern) {
  const parts = [];
  let end = 0;
  for (const found of pattern ? text.matchAll(pattern) : []) {
    const kind = found[1] ? "comment" : found[2] ? "string" : found[3] ? "number" : KEYWORDS.has(found[0]) && "keyword";
    if (!kind) continue;
    parts.push(text.slice(end, found.index), h(`span.${kind}`, found[0]));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

function findingView(finding, place = "") {
  const message = finding.message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
  return h(
    `div.finding.${colourOf(finding.severity)}`,
    pill(finding.severity), h("b", finding.rule), place && `${place}: `, message,
    RULE_REASONS.has(finding.rule) && h("small", RULE_REASONS.get(finding.rule)),
    finding.reproduce && h("pre", finding.reproduce),
  );
}

const placeOf = (finding) => [finding.path, finding.line].filter(Boolean).join(":");

// Removes from `unplaced` the findings that it shows.
function fileView(file, unplaced, position) {
  const pattern = SYNTAX.find(([names]) => names.test(file.path))?.[1];
  const own = [...unplaced].filter((finding) => finding.path === file.path);
  const code = h("div.code");
  for (let [before, after, section, lines] of file.hunks) {
    code.append(h("div.hunk", `@@ ${section}`));
    for (const line of lines) {
      const kind = line[0];
      const numbers = [kind === "+" ? "" : before++, kind === "-" ? "" : after++, kind].map((each) => h("i", each));
      code.append(h(`div.line.${LINE_KINDS[kind]}`, numbers, h("span", highlight(line.slice(1), pattern))));
      const here = own.filter((finding) => kind !== "-" && finding.line === after - 1 && unplaced.delete(finding));
      code.append(...here.map((finding) => findingView(finding)));
    }
  }
  if (file.omitted) code.append(h("div.hunk", `${file.omitted.toLocaleString("en")} more lines are left out`));
  const elsewhere = own.filter((finding) => unplaced.delete(finding));
  return h(
    "details.file", { open: position < OPEN_FILES && "" },
    h("summary", file.path, h("small", [`+${file.added} −${file.removed}`, ...file.notes].join(", "))),
    elsewhere.map((finding) => findingView(finding, finding.line ? `line ${finding.line}` : "")),
    code,
  );
}

function patchView(title, patch, findings, absent) {
  const unplaced = new Set(findings);
  const files = (patch?.files ?? []).map((file, position) => fileView(file, unplaced, position));
  return h(
    "div.card", h("h3", title),
    [...unplaced].map((finding) => findingView(finding, placeOf(finding))),
    !patch && h("p.caption", absent),
    patch?.state === "empty" && h("p.caption", "The patch is empty: nothing changed."),
    patch?.state === "not_a_patch" && [h("p.caption", `Not a patch: ${patch.problem}`), h("pre", patch.text)],
    files,
    patch?.omitted > 0 && h("p.caption", `${patch.omitted} more files are left out.`),
  );
}
