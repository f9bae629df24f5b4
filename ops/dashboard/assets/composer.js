// @ts-check
// Writing and sending a message. Nothing typed is given up until the API has stored its task.

const MAX_FILE_BYTES = 64 << 20;
/** A longer message is not kept over a reload, since the browser's storage is small. */
const MAX_KEPT_LENGTH = 500_000;

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const form = /** @type {HTMLFormElement | null} */ (document.getElementById("composer"));
const field = byId("prompt");
const session = byId("session")?.value;
const keptAs = `unsent:${session}`;

/** Each attachment's id, or nothing if its upload failed. @type {Map<Element, Promise<string | undefined>>} */
const uploads = new Map();
/** The last try. Another with the same body has the same key, and so makes no second task. */
let tried = { body: "", key: "" };

/** @param {string} text */
function complain(text) {
  byId("trouble").textContent = text;
}

function keep() {
  const text = field.value.length + tried.body.length > MAX_KEPT_LENGTH ? "" : field.value;
  if (text) sessionStorage.setItem(keptAs, JSON.stringify({ text, tried }));
  else sessionStorage.removeItem(keptAs);
}

/**
 * @param {string} address
 * @param {BodyInit} body
 * @param {Record<string, string>} headers
 * @returns {Promise<{id: string, session_id: string}>}
 */
async function post(address, body, headers) {
  const reply = await fetch(address, { method: "POST", body, headers }).catch(() => null);
  const answer = await reply?.json().catch(() => null);
  if (reply?.ok && answer) return answer;
  throw new Error(answer?.detail ?? (reply ? `the server answered ${reply.status}` : "the gateway is not answering"));
}

/** @param {File} file */
function attach(file) {
  if (file.size > MAX_FILE_BYTES) return complain(`Not attached: ${file.name} is over the limit of 64 MiB.`);
  const chip = Object.assign(document.createElement("li"), { ariaBusy: "true" });
  const remove = () => {
    uploads.delete(chip);
    chip.remove();
  };
  chip.append(
    Object.assign(document.createElement("span"), { className: "clip", textContent: file.name }),
    Object.assign(document.createElement("button"), {
      type: "button",
      className: "quiet",
      textContent: "✕",
      ariaLabel: `Remove ${file.name}`,
      onclick: remove,
    }),
  );
  byId("attached").append(chip);
  const address = `v1/artifacts?${new URLSearchParams({ name: file.name })}`;
  const upload = post(address, file, { "Content-Type": "application/octet-stream" }).then(
    (artifact) => {
      chip.removeAttribute("aria-busy");
      return artifact.id;
    },
    (error) => {
      remove();
      complain(`Not attached: ${file.name}: ${error.message}.`);
      return undefined;
    },
  );
  uploads.set(chip, upload);
}

async function send() {
  const prompt = field.value;
  const chips = [...uploads.keys()];
  const attachments = await Promise.all(uploads.values());
  // The message may make no sense without its file, and the failure is on show.
  if (attachments.includes(undefined)) return;
  const selects = /** @type {NodeListOf<HTMLSelectElement>} */ (document.querySelectorAll("#setting select"));
  const setting = Object.fromEntries([...selects].map((select) => [select.name, select.value || undefined]));
  const body = JSON.stringify({ prompt, attachments, session_id: session || undefined, ...setting });
  if (body !== tried.body) tried = { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  keep();
  const task = await post("v1/tasks", body, { "Content-Type": "application/json", "Idempotency-Key": tried.key });
  tried = { body: "", key: "" };
  // What was typed in the meantime begins the next message.
  if (field.value.startsWith(prompt)) field.value = field.value.slice(prompt.length);
  keep();
  for (const chip of chips) {
    uploads.delete(chip);
    chip.remove();
  }
  if (session && byId("thread")) document.dispatchEvent(new CustomEvent("sent", { detail: { task: task.id, prompt } }));
  else location.assign(`chat/${task.session_id}`);
}

/**
 * @param {Event} event
 * @param {DataTransfer | null} transfer
 */
function takeFiles(event, transfer) {
  if (!transfer?.files.length) return;
  event.preventDefault();
  for (const file of transfer.files) attach(file);
}

if (form) {
  const kept = JSON.parse(sessionStorage.getItem(keptAs) ?? "null");
  if (kept && !field.value) ({ text: field.value, tried } = kept);
  field.addEventListener("input", keep);

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (byId("send").disabled || !field.value.trim()) return;
    byId("send").disabled = true;
    complain("");
    field.focus();
    await send().catch((error) => complain(`Not sent: ${error.message}.`));
    byId("send").disabled = false;
  });
  field.addEventListener("keydown", (event) => {
    // Safari ends a composition before the Enter that confirms it, and marks that key with this code.
    const isComposing = event.isComposing || event.keyCode === 229;
    // A touch keyboard has no Shift+Enter, so its Enter makes a new line.
    if (event.key !== "Enter" || event.shiftKey || isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    if (field.value.trim()) form.requestSubmit();
  });

  const picker = byId("picker");
  byId("attach").hidden = false;
  byId("attach").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    for (const file of picker.files ?? []) attach(file);
    picker.value = "";
    field.focus();
  });
  field.addEventListener("paste", (event) => {
    // Office programs add a picture of the text that was copied.
    if (!event.clipboardData?.types.includes("text/html") || !event.clipboardData.getData("text/plain")) {
      takeFiles(event, event.clipboardData);
    }
  });
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("chat-dropping");
  });
  document.addEventListener("dragleave", () => document.body.classList.remove("chat-dropping"));
  document.addEventListener("drop", (event) => {
    document.body.classList.remove("chat-dropping");
    takeFiles(event, event.dataTransfer);
  });
}
