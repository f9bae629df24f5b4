// @ts-check
// Keeps an open conversation current. All of its HTML is rendered by the server.

/** @typedef {{turns: {task: string, parts: string[]}[], after: number, running: string | null, endsDraft: boolean}} Turns */
/** @typedef {{task: string, message: string, first: boolean} & ({whole: string, open: string} | {text: string})} Stroke */

const RECONNECT_MS = 1000;
const LIST_DELAY_MS = 200;
const NEAR_END_PX = 48;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const thread = byId("thread");
const scroller = byId("scroller");
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {EventSource | undefined} */
let source;
/** @type {number | undefined} */
let reconnection;
/** @type {number | undefined} */
let listing;

/** @param {string} address */
async function fetchPage(address) {
  const reply = await fetch(address, { headers: { Accept: "text/html" } });
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function refreshList() {
  clearTimeout(listing);
  listing = setTimeout(async () => {
    const words = search.value;
    // On a failure the old list stays, and the frame tells of the outage.
    const page = await fetchPage(`chat?${new URLSearchParams({ search: words })}`).catch(() => null);
    const fresh = page?.getElementById("sessions");
    if (!fresh || words !== search.value || byId("sessions").matches(":focus-within")) return;
    fresh.querySelector(`[href="chat/${thread?.dataset.session}"]`)?.setAttribute("aria-current", "page");
    byId("sessions").replaceChildren(...fresh.childNodes);
  }, LIST_DELAY_MS);
}

const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
const goToEnd = () => scroller.scrollTo({ top: scroller.scrollHeight });

/**
 * Someone who has scrolled up to read is left where they are.
 * @param {() => void} change
 */
function following(change) {
  const wasAtEnd = isAtEnd();
  change();
  if (wasAtEnd) goToEnd();
  byId("latest").hidden = isAtEnd();
}

/** @param {Element} within */
function offerCopies(within) {
  // Browsers keep the clipboard from pages that came over plain HTTP.
  if (!navigator.clipboard) return;
  for (const code of within.querySelectorAll(".chat-text pre > code:only-child")) {
    const button = Object.assign(document.createElement("button"), { className: "chat-copy", textContent: "Copy" });
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(code.textContent ?? "");
      button.textContent = "Copied";
    });
    button.addEventListener("blur", () => (button.textContent = "Copy"));
    code.after(button);
  }
}

/** @param {string} task */
function turnOf(task) {
  byId("unstarted")?.remove();
  const blank = { id: `turn-${task}`, className: "chat-turn" };
  return byId(blank.id) ?? thread.appendChild(Object.assign(document.createElement("article"), blank));
}

/**
 * Puts a part in place of the one with its id, or else at the end of its turn.
 * @param {Element} turn
 * @param {Element} part
 */
function place(turn, part) {
  const old = document.getElementById(part.id);
  if (old?.querySelector(":scope > details[open]")) part.querySelector(":scope > details")?.setAttribute("open", "");
  if (old?.matches(":focus-within")) byId("prompt").focus({ preventScroll: true });
  if (old) old.replaceWith(part);
  else turn.insertBefore(part, turn.querySelector(":scope > .chat-status"));
}

/** @param {Turns} update */
function showTurns({ turns, after, running, endsDraft }) {
  if (endsDraft) thread.querySelector(".chat-draft")?.remove();
  for (const { task, parts } of turns) {
    const turn = turnOf(task);
    const fresh = Object.assign(document.createElement("template"), { innerHTML: parts.join("") });
    for (const part of [...fresh.content.children]) place(turn, part);
    offerCopies(turn);
    const news = turn.querySelector("[data-say]")?.textContent ?? "";
    if (byId("spoken").textContent !== news) {
      byId("spoken").textContent = news;
      refreshList();
    }
  }
  thread.dataset.after = String(after);
  Object.assign(byId("stop"), { hidden: !running, value: running ?? "" });
}

/** @param {Stroke} stroke */
function showDraft(stroke) {
  if (stroke.first) {
    thread.querySelector(".chat-draft")?.remove();
    const blank = { id: `text-${stroke.message}`, className: "chat-text chat-draft" };
    place(turnOf(stroke.task), Object.assign(document.createElement("div"), blank));
  }
  const draft = thread.querySelector(".chat-draft");
  if (!draft) return;
  if ("text" in stroke) {
    let block = draft;
    while (block.lastElementChild?.matches("div, p, ul, ol, li, pre, pre > code, blockquote")) block = block.lastElementChild;
    block.append(Object.assign(document.createElement("span"), { className: "chat-raw", textContent: stroke.text }));
  } else {
    draft.lastElementChild?.remove();
    draft.insertAdjacentHTML("beforeend", stroke.whole + stroke.open);
  }
}

/**
 * Follows the chat into its next session, with whatever was being typed.
 * @param {string} session
 */
function moveOn(session) {
  const unsent = sessionStorage.getItem(`unsent:${thread.dataset.session}`);
  if (unsent) sessionStorage.setItem(`unsent:${session}`, unsent);
  location.replace(`chat/${session}`);
}

/** A browser has six connections for all of its tabs, so a hidden one gives up its stream and catches up later. */
function connect() {
  source?.close();
  clearTimeout(reconnection);
  if (document.hidden) return;
  source = new EventSource(`chat/${thread.dataset.session}/live?after=${thread.dataset.after}`);
  source.addEventListener("turns", (event) => following(() => showTurns(JSON.parse(event.data))));
  source.addEventListener("draft", (event) => following(() => showDraft(JSON.parse(event.data))));
  source.addEventListener("moved", (event) => moveOn(JSON.parse(event.data)));
  // The browser's own retry would start from where this stream did, and gives up on an error status.
  source.addEventListener("error", () => {
    source?.close();
    reconnection = setTimeout(connect, RECONNECT_MS);
  });
}

/**
 * Shows a message that was just stored, until the log has it.
 * @param {{task: string, prompt: string}} sent
 */
function showSent({ task, prompt }) {
  if (!document.getElementById(`turn-${task}`)) {
    const part = Object.assign(document.createElement("div"), { id: `prompt-${task}`, className: "chat-prompt" });
    part.append(Object.assign(document.createElement("p"), { textContent: prompt }));
    turnOf(task).append(part);
  }
  goToEnd();
}

/** @param {HTMLAnchorElement} link */
async function showEarlier(link) {
  const page = await fetchPage(link.href).catch(() => null);
  const earlier = page?.querySelectorAll("#earlier, .chat-turn");
  if (!earlier?.length) return location.assign(link.href);
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  link.replaceWith(...earlier);
  offerCopies(thread);
  scroller.focus({ preventScroll: true });
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
}

/**
 * Sends a decision, an answer or a stop without leaving the page. The stream shows what comes of it.
 * @param {SubmitEvent} event
 */
async function submitInPlace(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (event.defaultPrevented || form.method !== "post" || !form.matches(".chat :not([data-leaves])")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const body = new URLSearchParams();
  new FormData(form, event.submitter).forEach((value, name) => body.append(name, String(value)));
  const address = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  let trouble = "";
  try {
    const reply = await fetch(address, { method: "POST", body, redirect: "manual", headers: { Accept: "text/html" } });
    if (reply.type !== "opaqueredirect") {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      trouble = page.querySelector("main .sentence, main [role=alert]")?.textContent ?? `That failed (${reply.status}).`;
    }
  } catch {
    trouble = "The gateway is not answering. Try again.";
  }
  form.ariaBusy = null;
  following(() => (byId("trouble").textContent = trouble));
}

search.addEventListener("input", refreshList);
if (thread?.dataset.session) {
  offerCopies(thread);
  goToEnd();
  connect();
  document.addEventListener("visibilitychange", connect);
  document.addEventListener("submit", submitInPlace);
  document.addEventListener("sent", (event) => showSent(/** @type {CustomEvent} */ (event).detail));
  scroller.addEventListener("scroll", () => (byId("latest").hidden = isAtEnd()));
  // The box shrinks as the message being typed grows.
  new ResizeObserver(() => byId("latest").hidden && goToEnd()).observe(scroller);
  byId("latest").addEventListener("click", goToEnd);
  thread.addEventListener("click", (event) => {
    if (!(event.target instanceof HTMLAnchorElement) || event.target.id !== "earlier") return;
    event.preventDefault();
    showEarlier(event.target);
  });
}
