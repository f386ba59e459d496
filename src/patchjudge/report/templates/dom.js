// Building the document. Data enters it in one way only: as text nodes.

const byId = (id) => document.getElementById(id);

// Control characters are spelled out, so that none can hide or reorder what a reader sees.
const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const escapeCharacter = (character) => `\\u{${character.charCodeAt(0).toString(16)}}`;
const printable = (text) => String(text).replaceAll("\r\n", "\n").replace(CONTROL_CHARACTERS, escapeCharacter);

// h("a.pill", { href }, ...children): children that are null, undefined or false are left out.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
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

const COLOURS = {
  green: ["merge", "mergeable", "ahead", "probably ahead", "done"],
  blue: ["passed"],
  violet: ["unverified"],
  amber: ["minor", "clean_up", "timeout", "out_of_time", "searched"],
  red: ["rework", "shown_wrong", "failed", "tampered", "not_applied", "behind", "probably behind", "blocker", "major", "found"],
};
const colourOf = (state) => Object.keys(COLOURS).find((colour) => COLOURS[colour].includes(state)) ?? "grey";
const withSpaces = (name) => name.replaceAll("_", " ");
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

const pill = (state, text = withSpaces(state)) => h(`span.pill.${colourOf(state)}`, text);
const option = (value, text = value) => h("option", { value }, text);
const button = (text, click, attributes = {}) => h("button", { type: "button", click, ...attributes }, text);
const meter = (share, colour) => h("span.meter", h(`i.${colour}`, { style: `width:${100 * share}%` }));
const card = (title, ...content) => h("div.card", h("h2", title), content);
const section = (title, note, open, ...content) => h("details.card", { open: open && "" }, h("summary", title, h("small", note)), content);
const definitionList = (pairs) =>
  h("dl.facts", Object.entries(pairs).filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));

function copyButton(label, text) {
  const copy = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      target.textContent = "The browser refused";
    }
    setTimeout(() => (target.textContent = label), 2000);
  };
  return button(label, copy, { "aria-live": "polite" });
}

function downloadButton(label, name, bytes) {
  return button(label, () => {
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    h("a", { href, download: name.replace(/[^\w.-]+/g, "_") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

// The top of an agent's, a task's or an attempt's view. Each of `steps` is the address that `k` or `j` goes to.
function viewHeader({ up, title, subtitle, steps }) {
  const stepButton = (href, index) =>
    button(index ? "Next" : "Previous", () => replaceAddress(href), { id: index ? "next" : "previous", title: "kj"[index], disabled: !href && "" });
  return h(
    "header.view-header",
    h("div", h("a.up", { href: up[1], id: "up", title: "Esc" }, `← ${up[0]}`), h("h1", { tabindex: -1 }, title), h("p.subtitle", subtitle)),
    steps?.some(Boolean) && h("div.controls", steps.map(stepButton)),
  );
}
