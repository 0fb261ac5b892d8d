// What a refresh must not take away: typed text, an open dialog, and an answer.
//
// A form that has any of these outlives its place in the page. It can then be read and copied from,
// but not sent, since the lab no longer offers it.

import { openDialog } from "./dialogs.js";
import { mine, morph } from "./morph.js";

const GONE = "The lab has changed, so this form can no longer be sent.";
const TEXT = "textarea, input:not([type=hidden], [type=checkbox], [type=radio], [type=file])";
const ANSWERS = ".answer, .refusal, .problem";

export function keeping(update) {
  const focused = document.activeElement;
  const before = formsInUse().map((form) => ({ form, typed: typedIn(form), title: titleOf(form) }));
  update();
  for (const { form, typed, title } of before) {
    if (!form.isConnected) rescue(form, title);
    for (const field of typed.filter((each) => !each.isConnected)) {
      const successor = form.elements.namedItem(field.name);
      if (successor?.matches?.(TEXT)) successor.value = field.value;
    }
  }
  document.querySelectorAll("[data-given-in]").forEach(markIfOld);
  if (focused === document.activeElement) return;
  (focused?.isConnected ? focused : document.getElementById("main")).focus({ preventScroll: true });
}

// A form that was sent with success holds no work: what was typed and its preview are both spent.
export function forget(form) {
  const answer = form.querySelector(".answer");
  if (answer?.contains(document.activeElement)) document.getElementById("main").focus({ preventScroll: true });
  answer?.remove();
  form.reset();
}

// A form that was kept only until its answer came is shown if there is one to read.
export function answered(form) {
  const card = form.closest(".kept");
  if (card && form.querySelector(ANSWERS)) card.hidden = false;
  else card?.remove();
}

// An answer is about the lab as it then stood, and says so once a device no longer stands that way.
export function date(answer) {
  Object.assign(answer.dataset, { givenIn: standing(), givenAt: new Date().toLocaleTimeString() });
}

function markIfOld(answer) {
  if (answer.dataset.givenIn === standing()) return;
  delete answer.dataset.givenIn;
  answer.classList.add("old");
  answer.prepend(mine("b", "age", `The lab has changed since this answer of ${answer.dataset.givenAt}.`));
}

function standing() {
  return document.getElementById("who")?.dataset.standing ?? "";
}

function typedIn(form) {
  return [...form.querySelectorAll(TEXT)].filter((field) => field.value !== field.defaultValue);
}

export function formsInUse() {
  return [...document.querySelectorAll("main form[id][method=post]")].filter(isInUse);
}

function isInUse(form) {
  if (form.closest("dialog[open]") || form.ariaBusy === "true" || typedIn(form).length) return true;
  return !form.closest("dialog") && form.querySelector(ANSWERS);
}

function titleOf(form) {
  const heading = form.closest("dialog, li, section")?.querySelector("h2, h3");
  return (heading ?? form.querySelector("button:not([type=button])"))?.textContent ?? "";
}

function rescue(form, title) {
  const dialog = form.closest("dialog[open]");
  const whole = form.closest("dialog") ?? form;
  const moved = document.getElementById(whole.getAttribute("id"));
  dialog?.close();
  if (moved) {
    moved.replaceWith(whole);
    morph(whole, moved);
  } else {
    retire(form);
    document.getElementById("kept").append(dialog ?? cardFor(form, title));
    dialog?.removeAttribute("id");
    dialog?.addEventListener("close", () => {
      if (dialog.open) return; // It is the closing above, which is reported late.
      if (form.ariaBusy === "true") dialog.replaceWith(cardFor(form, title));
      else dialog.remove();
    });
  }
  if (dialog) openDialog(dialog);
}

function retire(form) {
  for (const each of [form, ...form.querySelectorAll("[id]:not(.problem)")]) each.removeAttribute("id");
  form.dataset.gone = "";
  form.prepend(mine("p", "gone fine", GONE));
}

function cardFor(form, title) {
  const card = mine("section", "kept card stack");
  const heading = mine("div", "heading");
  const dismiss = mine("button", "", "Dismiss");
  dismiss.addEventListener("click", () => card.remove());
  heading.append(mine("h2", "", title), dismiss);
  card.append(heading, form);
  card.hidden = form.ariaBusy === "true";
  return card;
}
