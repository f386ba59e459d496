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

const placeOf = (finding) => [finding.path, finding.line].filter(Boolean).join(":");

// `finding.number` is its place among the findings of its score, and `linkTo` links to a part of its attempt.
function findingView(finding, linkTo, place = "") {
  return h(
    `div.finding.${colourOf(finding.severity)}`, { "data-at": `finding-${finding.number}` },
    pill(finding.severity), h("b", finding.rule), place && `${place}: `, withCode(finding.message),
    MEANINGS.has(finding.rule) && h("small", withCode(MEANINGS.get(finding.rule))),
    finding.reproduce && h("a.more", { href: linkTo(`proof-${finding.number}`) }, "See the script"),
  );
}

function fileView(file, findings, linkTo, position) {
  const pattern = SYNTAX.find(([names]) => names.test(file.path))?.[1];
  const unplaced = groupBy(findings, (finding) => finding.line);
  const code = h("div.code");
  for (let [before, after, section, lines] of file.hunks) {
    code.append(h("div.hunk", `@@ ${section}`));
    for (const line of lines) {
      const kind = line[0];
      const number = kind === "-" ? "" : after++;
      const gutter = [kind === "+" ? "" : before++, number, kind].map((each) => h("i", each));
      code.append(h(`div.line.${LINE_KINDS[kind]}`, gutter, h("span", highlight(line.slice(1), pattern))));
      for (const finding of unplaced.get(number) ?? []) code.append(findingView(finding, linkTo));
      unplaced.delete(number);
    }
  }
  if (file.omitted) code.append(h("div.hunk", `${count(file.omitted)} more lines are left out`));
  return h(
    "details.file", { open: (position < OPEN_FILES || findings.length > 0) && "" },
    h("summary", file.path, h("small", [`+${file.added} −${file.removed}`, ...file.notes].join(", "))),
    [...unplaced.values()].flat().map((finding) => findingView(finding, linkTo, finding.line ? `line ${finding.line}` : "")),
    code,
  );
}

// The clipboard holds only text, so a patch that is not UTF-8 can only be saved.
function takeOutButtons(patch, name) {
  if (patch.bytes == null) return h("small", "It is too large to save from here: use ", h("code", "patchjudge export"));
  const bytes = bytesOf(patch.bytes);
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  const encoded = new TextEncoder().encode(text);
  const isText = encoded.length === bytes.length && encoded.every((byte, index) => byte === bytes[index]);
  return [isText && copyButton("Copy", text), downloadButton("Download", `${name}.patch`, bytes)];
}

function patchView({ heading, name, patch, findings = [], linkTo, absent, summary }) {
  const byPath = groupBy(findings.map((finding, number) => ({ ...finding, number })), (finding) => finding.path);
  const files = (patch?.files ?? []).map((file, position) => {
    const own = byPath.get(file.path) ?? [];
    byPath.delete(file.path);
    return fileView(file, own, linkTo, position);
  });
  return h(
    "div.card.patch",
    h("div.card-header", heading, patch && patch.bytes !== "" && h("div.controls", takeOutButtons(patch, name))),
    summary,
    [...byPath.values()].flat().map((finding) => findingView(finding, linkTo, placeOf(finding))),
    !patch && h("p.caption", absent),
    patch?.state === "empty" && h("p.caption", "The patch is empty: nothing changed."),
    patch?.state === "not_a_patch" && [h("p.caption", `Not a patch: ${patch.problem}`), h("pre", patch.text)],
    files,
    patch?.omitted > 0 && h("p.caption", `${patch.omitted} more files are left out.`),
  );
}

const attemptPatchView = (row, { attempt, patch, score }, parts) => patchView({
  name: `${row.task}.${nameOf(row)}`, patch, findings: score?.findings,
  absent: attempt ? "The patch is missing: it could not be captured." : "This attempt has not been made yet.",
  ...parts,
});
