// The service renders every part, with users' text escaped. This only fetches and places them.

const REFRESH_MS = 1000;
const PATIENCE_MS = 20000;
const SCROLLER = ".scroll, .explanation";

const element = (id) => document.getElementById(id);
const fragment = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
const shown = new Map();
let timer;
let round = 0;
let isPressed = false;

class Refused extends Error {}

async function ask(path) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.token ?? "")}` };
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) throw new Refused();
  return [response.ok, await response.json()];
}

function place(parts) {
  const selection = getSelection();
  for (const [id, html] of Object.entries(parts)) {
    const target = element(id);
    const isSelected = !selection.isCollapsed && target.contains(selection.anchorNode);
    if (isPressed || isSelected || shown.get(id) === html) continue;
    const focused = target.contains(document.activeElement) && document.activeElement.hash;
    const scrolled = target.querySelector(SCROLLER);
    const position = scrolled && [scrolled.scrollLeft, scrolled.scrollTop];
    target.innerHTML = html;
    if (position) target.querySelector(SCROLLER)?.scrollTo(...position);
    shown.set(id, html);
    if (focused) target.querySelector(`a[href="${focused}"]`)?.focus({ preventScroll: true });
  }
}

function tell(text, isWell) {
  element("status").textContent = text;
  element("status").className = `badge ${isWell ? "met" : "missed"}`;
  document.body.classList.toggle("stale", !isWell);
}

function showInPanel(text) {
  shown.delete("panel");
  element("panel").textContent = text;
}

function askForToken() {
  tell("Not signed in", false);
  element("refusal").textContent = sessionStorage.token
    ? "The service does not know that token. Try another."
    : "Open the link that neartime serve printed, or paste your token here.";
  element("sign-in").hidden = false;
  element("board").hidden = element("drawer").hidden = true;
}

async function refresh() {
  clearTimeout(timer);
  const own = ++round;
  const began = performance.now();
  try {
    const job = fragment("job");
    if (job) {
      const [isFound, panel] = await ask(`dashboard/jobs/${encodeURIComponent(job)}`);
      if (own !== round) return;
      isFound ? place(panel) : showInPanel(panel.detail);
    }
    const [isWell, parts] = await ask("dashboard");
    if (!isWell) throw new Error(parts.detail);
    place(parts);
    element("sign-in").hidden = true;
    element("board").hidden = false;
    tell("Live", true);
  } catch (error) {
    if (error instanceof Refused) return askForToken();
    tell("The service does not answer. Trying again…", false);
  }
  // A huge job is slow to explain, and watching it must not take much of the service's time.
  const rest = Math.max(REFRESH_MS, 4 * (performance.now() - began));
  if (own === round && !document.hidden) timer = setTimeout(refresh, rest);
}

function navigate() {
  if (fragment("token")) {
    sessionStorage.token = fragment("token");
    history.replaceState(null, "", location.pathname);
  }
  element("drawer").hidden = !fragment("job");
  showInPanel("Loading…");
  refresh();
}

function closePanel(event) {
  event.preventDefault();
  history.pushState(null, "", location.pathname); // an empty fragment would scroll to the top
  navigate();
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.querySelector("input").value.trim();
  event.target.reset();
  navigate();
});
element("close").addEventListener("click", closePanel);
addEventListener("keydown", (event) => event.key === "Escape" && closePanel(event));
// A click is lost if its element is replaced between press and release.
addEventListener("pointerdown", (event) => (isPressed = event.button === 0));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isPressed = false));
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
