// Forms that are previewed before they act.

import { mine } from "./morph.js";

const CHANGED = "has changed since you chose it, so nothing was sent. Choose it again.";

// Pressing a button is also what ends the typing in a field, and so begins a new preview.
let pressing = null;
document.addEventListener("mousedown", ({ target }) => {
  pressing = target.closest(".answer button[formaction]");
  setTimeout(() => (pressing = null));
});

// A field within `data-previews` asks for a new preview as soon as it has been answered.
document.addEventListener("change", async ({ target }) => {
  const { form } = target;
  if (target.matches("[data-ticks]")) {
    form.querySelector(`[data-item="${target.dataset.ticks}"]`)?.classList.toggle("ticked", target.checked);
  }
  if (!form || !target.closest("[data-previews]")) return;
  let missed = form.ariaBusy === "true" ? null : pressing;
  if (target.matches("[data-fills]")) target.previousElementSibling.value = await target.files[0].text();
  await idle(form);
  if (!form.isConnected) return;
  form.requestSubmit();
  const note = ({ submitter }) => (missed = submitter?.closest(".answer button[formaction]") ?? missed);
  form.addEventListener("submit", note);
  await idle(form);
  form.removeEventListener("submit", note);
  if (document.activeElement === document.body) form.elements.namedItem(target.name)?.focus?.();
  if (missed) sayMissed(form, missed.textContent);
});

function sayMissed(form, label) {
  const words = `Nothing was run or recorded. A field had changed when you pressed “${label}”, so this was checked again.`;
  const notice = Object.assign(mine("p", "notice warn", words), { role: "alert" });
  const answer = form.querySelector(".answer > .stack") ?? form.querySelector(".answer");
  answer?.prepend(notice);
  notice.scrollIntoView({ block: "center" });
}

function idle(form) {
  if (form.ariaBusy !== "true") return;
  return new Promise((resolve) => {
    const waiting = new MutationObserver(() => resolve(waiting.disconnect()));
    waiting.observe(form, { attributeFilter: ["aria-busy"] });
  });
}

// A browser will not read a file that has been saved again since it was chosen.
export async function hasStaleFile(form) {
  for (const input of form.querySelectorAll("[type=file]")) {
    const [file] = input.files;
    if (!file || (await file.slice(0, 1).arrayBuffer().catch(() => null))) continue;
    input.value = "";
    input.dispatchEvent(new Event("input", { bubbles: true }));
    const problem = Object.assign(mine("span", "problem", `${file.name} ${CHANGED}`), { role: "alert" });
    input.parentElement.append(problem);
    input.addEventListener("change", () => problem.remove(), { once: true });
    input.focus();
    return true;
  }
  return false;
}
