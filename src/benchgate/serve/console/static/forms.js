// Posts forms without leaving the page, and shows a refusal at the fields that it is about.

import { closeDialog, openDialog } from "./dialogs.js";
import { answered, date, forget } from "./kept.js";
import { mine } from "./morph.js";
import { hasStaleFile } from "./previews.js";
import { root, rootOf } from "./root.js";

// With the stream and the refresh, these leave one of a browser's six connections to the e-stop.
const LANES = ["first", "second", "third"];
const NO_ANSWER = "The lab did not answer. It may have acted: look before you change anything.";

// An idempotency key for each form. It lasts until the form is changed, so that pressing again
// after a lost reply gives the same run.
const keys = new WeakMap();
// The keys of the presses whose outcome is not known.
const unanswered = new Set();
// What each form was told when it may have acted. No later refusal takes that back.
const doubts = new WeakMap();
let problemCount = 0;
let saidTimer;

export function handleForms(refresh) {
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    event.preventDefault();
    if (form.ariaBusy === "true" || "gone" in form.dataset) return;
    if (!isSecureContext) return complain(form, { message: "The console needs https://." });
    const path = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    form.ariaBusy = "true";
    const content = contentOf(form, event.submitter);
    if (await hasStaleFile(form)) return (form.ariaBusy = null);
    const reply = await postKeyed(form, path, content);
    // A preview of what the form no longer says must not offer to run it.
    if (!reply.html || keys.get(form) === content.get("key")) await answer(form, reply, refresh);
    if (reply.go) return; // This page is still there until the next one has come.
    form.ariaBusy = null;
    answered(form);
  });

  document.addEventListener("close", ({ target }) => target.open || clearProblems(target), true);

  addEventListener("pageshow", () => {
    document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null));
  });

  document.addEventListener("input", ({ target }) => {
    if (!target.form || target.matches(".answer :not([data-previews], [data-previews] *)")) return;
    keys.delete(target.form);
    if (target.closest(".answer")) return;
    target.form.querySelector(".answer")?.remove(); // It was about something else.
  });

  document.addEventListener("click", (event) => {
    const { target } = event;
    // By the second click of a double one, the next step's button may be in the same place.
    if (event.detail > 1 && target.closest("form button:not(.stop)")) event.preventDefault();
  });
}

function contentOf(form, submitter) {
  if (!keys.has(form)) keys.set(form, crypto.randomUUID());
  const content = new FormData(form, submitter);
  content.set("key", keys.get(form));
  return content;
}

// A lab that lost keys in a restore asks for a prefix. Only work that it cannot have begun gets it.
async function postKeyed(form, path, content) {
  const key = content.get("key");
  let reply = await post(path, content);
  if (reply.key_prefix && !unanswered.has(key)) {
    content.set("key", reply.key_prefix + crypto.randomUUID());
    if (keys.get(form) === key) keys.set(form, content.get("key"));
    reply = await post(path, content);
  }
  if (reply.in_doubt) unanswered.add(content.get("key"));
  return reply;
}

async function post(path, body) {
  const send = async () => {
    const headers = { "X-Console-Key": localStorage.getItem("key") ?? "" };
    return (await fetch(path, { method: "POST", headers, body })).json();
  };
  for (const lane of LANES) {
    const reply = await navigator.locks
      .request(lane, { ifAvailable: true }, (free) => free && send())
      .catch(() => ({ message: NO_ANSWER, in_doubt: true }));
    if (reply) return reply;
  }
  return { message: "This press was not sent: too many requests are waiting. Try again shortly." };
}

async function answer(form, reply, refresh) {
  clearProblems(form);
  if (reply.key) localStorage.setItem("key", reply.key);
  if (reply.message) return refused(form, reply, refresh);
  if (reply.html) {
    form.querySelector(".answer")?.remove();
    form.append(Object.assign(mine("div", "answer"), { innerHTML: reply.html, role: "status" }));
    date(form.lastChild);
    // A form that was sent again may be told that nothing was done, because the first press did it.
    return form.lastChild.before(...earlierDoubt(form));
  }
  doubts.delete(form);
  keys.delete(form);
  if (reply.go) return location.assign(rootOf(form.getAttribute("action")) + reply.go);
  if (form.closest("dialog[open]")) closeDialog();
  forget(form);
  await refresh();
  say(reply.said);
}

async function refused(form, reply, refresh) {
  if (reply.in_doubt) doubts.set(form, reply.message);
  // One that was closed while it waited for its answer has yet to show it.
  const dialog = form.closest("dialog");
  if (dialog?.isConnected && !document.querySelector("dialog[open]")) openDialog(dialog);
  complain(form, reply);
  if (reply.in_doubt) return;
  form.append(...earlierDoubt(form));
  // The refusal may be of something that the page has yet to show.
  const shown = Promise.resolve(refresh()).then(() => {
    form.querySelectorAll(".refusal.bad").forEach(date);
    for (const field of form.querySelectorAll("[data-seen]")) field.value = field.dataset.seen || field.value;
  });
  if (form.querySelector("[data-seen]")) await shown;
}

function earlierDoubt(form) {
  return doubts.has(form) ? [mine("p", "refusal notice warn", `Earlier: ${doubts.get(form)}`)] : [];
}

function complain(form, { message, problems = [], link }) {
  const elsewhere = problems.filter((problem) => !showAtField(form, problem));
  const first = form.querySelector("[aria-invalid]");
  first?.focus();
  if (first && !elsewhere.length) return;
  const notice = mine("p", "refusal notice bad", first ? elsewhere.map(inWords).join("; ") : message);
  notice.role = "alert";
  if (link && root + link.href !== location.pathname) {
    const to = { href: root + link.href, target: "_blank" };
    notice.append(" ", Object.assign(mine("a", "", link.text), to));
  }
  form.append(notice);
  notice.scrollIntoView({ block: "nearest" });
}

function inWords({ where, message }) {
  return where ? `${where}: ${message}` : message;
}

// A problem with an item of a list is shown at the list.
function showAtField(form, { field, message }) {
  const paths = [`${field}/`, `${field}/`.replace(/^items\/0\//, "")];
  const input = [...form.querySelectorAll(".field [name]")].find(({ name }) =>
    paths.some((path) => path.startsWith(`${name}/`)),
  );
  if (!input) return false;
  const problem = Object.assign(mine("span", "problem", message), { role: "alert" });
  problem.id = `problem-${++problemCount}`;
  input.closest(".field").append(problem);
  input.setAttribute("aria-invalid", "true");
  input.setAttribute("aria-errormessage", problem.id);
  input.closest("details")?.setAttribute("open", "");
  return true;
}

function clearProblems(within) {
  within.querySelectorAll(".problem, .refusal").forEach((each) => each.remove());
  within.querySelectorAll("[aria-invalid]").forEach((each) => each.removeAttribute("aria-invalid"));
}

function say(words) {
  const line = document.getElementById("said");
  line.textContent = words;
  clearTimeout(saidTimer);
  saidTimer = setTimeout(() => (line.textContent = ""), 4000);
}
