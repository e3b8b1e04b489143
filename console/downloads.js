// Saving files. They are typed as plain bytes, so that no browser renders what an agent made.
import { call, callForText } from "./api.js";
import { html } from "./dom.js";

const KEPT_MS = 60000;

/** @param {string} name @param {BlobPart[]} parts */
function save(name, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  html("a", { href, download: name.replace(/[^\w.-]/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}

/** @param {string} id @param {string} name */
export async function saveArtifact(id, name) {
  const parts = [];
  for (let offset = 0, isWhole = false; !isWhole; ) {
    const { data, eof } = await call("artifact", { id, name, offset });
    const bytes = Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
    parts.push(bytes);
    offset += bytes.length;
    isWhole = eof || bytes.length === 0;
  }
  save(name.slice(name.lastIndexOf("/") + 1), parts);
}

/** @param {string} id */
export async function saveReceipt(id) {
  save(`receipt-${id}.json`, [await callForText("receipt", { id })]);
}
