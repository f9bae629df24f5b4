// @ts-check
// Sending the files that a person picks to a collection. The page's table then follows them by itself.

const MAX_FILE_BYTES = 100_000_000;

const picker = /** @type {HTMLInputElement} */ (document.getElementById("upload"));

/** @param {File} file */
async function send(file) {
  if (file.size > MAX_FILE_BYTES) return "it is over the limit of 100 MB";
  const address = `${picker.dataset.address}?name=${encodeURIComponent(file.name)}`;
  const reply = await fetch(address, { method: "POST", body: file }).catch(() => null);
  const answer = await reply?.json().catch(() => null);
  return reply?.ok ? "sent" : (answer?.detail ?? "the gateway is not answering");
}

picker.addEventListener("change", async () => {
  const files = [...(picker.files ?? [])];
  picker.value = "";
  for (const file of files) {
    const item = Object.assign(document.createElement("li"), { textContent: `${file.name}: sending` });
    document.getElementById("uploads")?.append(item);
    item.textContent = `${file.name}: ${await send(file)}`;
  }
});
