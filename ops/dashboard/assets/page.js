// @ts-check
// What every page does: keep its `data-live` parts current, tell times, and switch the theme.

const WATCHED_MS = 3000;
const HIDDEN_MS = 20000;
/** @type {[number, string][]} */
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

/** The markup that the server last sent for each live part, by id. @type {Map<string, string>} */
const served = new Map();
/** @type {number | undefined} */
let timer;

function tellTimes() {
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const ahead = (at.getTime() - Date.now()) / 1000;
    const [size, unit] = UNITS.find(([size]) => Math.abs(ahead) >= size) ?? [1, "s"];
    const span = `${Math.floor(Math.abs(ahead) / size)} ${unit}`;
    const text = ahead >= 1 ? `in ${span}` : ahead > -60 ? "just now" : `${span} ago`;
    if (time.textContent !== text) {
      time.textContent = text;
      time.title = at.toLocaleString();
    }
  }
}

/**
 * Replacing such a part would take away what someone is typing, reading or about to press.
 * @param {Element} part
 */
function isInUse(part) {
  const selection = getSelection();
  const fields = [...part.querySelectorAll("textarea"), ...part.querySelectorAll("input")];
  return (
    part.matches(":focus-within:not(:has(a:focus)), :hover:has([data-steady])") ||
    part.querySelector("details[open]:not([data-open]), form:hover") !== null ||
    fields.some((field) => field.value !== field.defaultValue) ||
    (selection !== null && !selection.isCollapsed && selection.containsNode(part, true))
  );
}

/** @param {Document} fresh */
function takeLiveParts(fresh) {
  const waiting = fresh.getElementById("tally")?.textContent;
  document.title = (waiting ? `(${waiting}) ` : "") + document.title.replace(/^\(\S+\) /, "");
  for (const part of document.querySelectorAll("[data-live]")) {
    const markup = fresh.getElementById(part.id)?.innerHTML;
    if (markup !== undefined && markup !== served.get(part.id) && !isInUse(part)) {
      served.set(part.id, markup);
      const focused = part.querySelector("a:focus")?.getAttribute("href");
      part.innerHTML = markup;
      [...part.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
    }
  }
  tellTimes();
}

async function refresh() {
  // A page with nothing live of its own asks for the frame alone.
  const address = document.querySelector("main [data-live], main [data-retry]") ? location.href : "frame";
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  try {
    const reply = await fetch(address, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(HIDDEN_MS) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.status === 401 || (reply.ok && document.querySelector("[data-retry]"))) {
      // A reload would send again the form that this page may be the reply to.
      return location.replace(location.href.replace(/#.*/, ""));
    }
    offline.hidden = fresh.getElementById("outage") !== null;
    if (offline.hidden) takeLiveParts(fresh);
  } catch {
    offline.hidden = false;
  }
  schedule(document.hidden ? HIDDEN_MS : WATCHED_MS);
}

/** @param {number} delay */
function schedule(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
}

const theme = localStorage.getItem("theme");
if (theme) document.documentElement.dataset.theme = theme;
for (const part of document.querySelectorAll("[data-live]")) served.set(part.id, part.innerHTML);
tellTimes();
setInterval(tellTimes, 1000);

document.querySelector("[data-theme-switch]")?.addEventListener("click", switchTheme);
document.querySelector(".skip")?.addEventListener("click", () => document.getElementById("main")?.focus());
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
}, { capture: true });

if (document.getElementById("outage")) {
  schedule(WATCHED_MS);
  document.addEventListener("visibilitychange", () => document.hidden || schedule(0));
}

for (const field of document.querySelectorAll("[data-own-zone]")) {
  if (field instanceof HTMLInputElement) field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
}
