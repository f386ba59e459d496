// The address decides what is shown; links, controls and keys change the address.

const SCREENS = {
  attempts: attemptsScreen, tasks: tasksScreen, compare: compareScreen,
  attempt: attemptScreen, task: taskScreen, agent: agentScreen,
};
const TITLE = document.title;
let shown = { view: {}, screen: null, address: null };
let renders = 0;
const screenElement = () => byId(`${shown.screen}-screen`);

async function contentFor() {
  try {
    const view = readAddress();
    const screen = screenOf(view);
    return { view, screen, content: await SCREENS[screen]?.(view) };
  } catch (error) {
    if (!(error instanceof BadLink)) throw error;
    return { view: {}, screen: "bad-link", content: h("p.lead", error.message) };
  }
}

// False if a later address overtook it.
async function render() {
  const number = ++renders;
  const { view, screen, content } = await contentFor();
  if (number !== renders) return false;
  const address = screen === "bad-link" ? null : link(without(view, "at"));
  const moved = !address || address !== shown.address;
  shown = { view, screen, address };
  if (!moved) return true;
  for (const each of document.querySelectorAll(".screen")) {
    each.hidden = each !== screenElement();
    each.querySelector(".content")?.replaceChildren(...h("div", !each.hidden && content).childNodes);
  }
  showControls();
  document.title = screen === "overview" ? TITLE : `${screenElement().querySelector("h1").textContent} · PatchJudge`;
  return true;
}

function showControls() {
  const { view, screen, address } = shown;
  const values = screen === "compare" ? comparisonOf(view) : view;
  for (const control of screenElement().querySelectorAll("[name]")) control.value = values[control.name] ?? "";
  // The top bar returns to each list as it was left.
  for (const tab of document.querySelectorAll("nav a")) {
    if (tab.dataset.screen === screen) tab.href = address;
    tab.setAttribute("aria-current", tab.dataset.screen === screen && "page");
  }
}

function focusOn(element, options) {
  if (element?.tabIndex < 0) element.tabIndex = -1;
  element?.focus(options);
}

function reveal(at) {
  const target = [...screenElement().querySelectorAll("[data-at]")].find((each) => each.dataset.at === at);
  for (let each = target; each; each = each.parentElement) if (each.matches("details")) each.open = true;
  target?.scrollIntoView({ block: target.matches(".finding") ? "center" : "start" });
  focusOn(target, { preventScroll: true });
  return Boolean(target);
}

const linkOnScreen = (href) => [...screenElement().querySelectorAll("a")].find((each) => each.getAttribute("href") === href);

// Where the reader was in each entry of the browser's history, so that Back returns there.
const places = new Map();
let [entry, lastLink] = [null, null];

async function arrive() {
  places.set(entry, { top: scrollY, href: lastLink });
  const [isFirst, cameFrom] = [shown.screen === null, shown.address];
  if (!history.state) history.replaceState(`${Date.now()} ${places.size}`, "");
  entry = history.state;
  if (!(await render())) return;
  const place = places.get(entry);
  if (!place && reveal(shown.view.at)) return;
  scrollTo(0, place?.top ?? 0);
  const row = screenElement().querySelector(".list") && linkOnScreen(cameFrom);
  if (!isFirst) focusOn(row || (place && linkOnScreen(place.href)) || screenElement().querySelector("h1"), { preventScroll: !row });
}

// Unlike a followed link, this adds nothing to the browser's history, and the control keeps the focus.
async function replaceAddress(href) {
  const focused = document.activeElement.id;
  history.replaceState(history.state, "", href);
  if (!(await render()) || !(focused || document.activeElement === document.body)) return;
  const control = byId(focused);
  focusOn(control && !control.disabled ? control : screenElement().querySelector("h1"), { preventScroll: true });
}

function change(changes) {
  const list = LISTS.includes(shown.screen) ? { view: shown.screen } : {};
  return replaceAddress(link({ ...list, ...without(shown.view, "at"), ...changes }));
}

function step(direction) {
  const stepButton = byId(direction > 0 ? "next" : "previous");
  if (stepButton) {
    stepButton.click();
    return scrollTo(0, 0);
  }
  const links = [...screenElement().querySelectorAll(".list a, .leaderboard th a")];
  links[links.indexOf(document.activeElement) + direction]?.focus();
}

async function search() {
  if (!screenElement().querySelector("[name=q]")) {
    history.pushState(null, "", document.querySelector("nav [data-screen=attempts]").getAttribute("href"));
    await arrive();
  }
  screenElement().querySelector("[name=q]").focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inList = { Enter: () => screenElement().querySelector(".list a")?.focus() };
  const anywhere = { j: () => step(1), k: () => step(-1), "/": search, Escape: () => byId("up")?.click() };
  const action = (event.target.matches("input") ? inList : event.target.matches("select") ? {} : anywhere)[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function onClick({ target }) {
  lastLink = target.closest("a")?.getAttribute("href") ?? target.closest(".list tr")?.querySelector("a")?.getAttribute("href");
  // The browser reports no change of address for a link to where it already is.
  if (lastLink === location.hash) reveal(shown.view.at);
}

function buildControls() {
  for (const [name, [all, values, , text = String]] of Object.entries(FILTERS)) {
    byId("attempts-screen").querySelector(`[name=${name}]`).append(option("", all), ...values.map((value) => option(value, text(value))));
  }
  for (const menu of byId("compare-screen").querySelectorAll("select")) menu.append(...[...AGENTS.keys()].map((name) => option(name)));
  const pair = () => (shown.screen === "compare" ? comparisonOf(shown.view) : {});
  document.addEventListener("input", ({ target }) => target.name && change({ ...pair(), [target.name]: target.value, page: null }));
  byId("swap").addEventListener("click", () => change({ first: pair().second, second: pair().first, side: null, page: null }));
}

history.scrollRestoration = "manual";
buildControls();
document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick, true);
addEventListener("hashchange", arrive);
arrive();
