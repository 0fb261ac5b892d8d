// Brings a part of the page up to date in place, so that focus, typing and open dialogs survive.
//
// An element with an id is only ever matched with the same id. What a script added is marked
// `data-mine` and stays, and so does everything within `data-keep`.

const THE_USERS = new Set(["open", "tabindex", "aria-busy", "aria-invalid", "aria-errormessage"]);
const WITHDRAWN = " (no longer offered)";

export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  // An open dialog is about the revision that its user saw on opening it.
  const dialog = shown.matches("[name$=expected_revision]") && shown.closest("dialog[open]");
  if (dialog) return dialog.addEventListener("close", () => morph(shown, fresh), { once: true });
  // So is a decision about a prediction, until it has been refused and looked at again.
  if (shown.hasAttribute("data-seen")) return (shown.dataset.seen = fresh.value);
  copyAttributes(shown, fresh);
  if (shown.nodeName === "SELECT") morphOptions(shown, fresh);
  else if (!shown.hasAttribute("data-keep")) morphChildren(shown, fresh);
}

// A choice never turns into another. One that is no longer offered stays, for the lab to judge.
function morphOptions(shown, fresh) {
  const { value, text } = shown.selectedOptions[0] ?? {};
  shown.querySelector("[data-mine]")?.remove();
  morphChildren(shown, fresh);
  if (value === undefined) return;
  if (![...shown.options].some((option) => option.value === value)) {
    shown.append(Object.assign(mine("option", "", text.replace(WITHDRAWN, "") + WITHDRAWN), { value }));
  }
  shown.value = value;
}

export function mine(tag, className, textContent = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent });
  element.dataset.mine = "";
  return element;
}

function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_USERS.has(name) || shown.getAttribute(name) === value) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

function morphChildren(shown, fresh) {
  const spare = Map.groupBy([...shown.childNodes].filter(isTheServers), keyOf);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const unmatched of spare.values()) unmatched.forEach((node) => node.remove());
  let next = shown.firstChild;
  for (const [old, node] of pairs) {
    // Moving an element would take its focus, so it is the text between elements that moves.
    while (next && next !== old && old?.nodeType === Node.ELEMENT_NODE && !isAnchor(next)) {
      next = next.nextSibling;
    }
    // A dialog that is moved is no longer modal, so the rest moves around it.
    if (old && old === next) next = next.nextSibling;
    else if (old?.matches?.("dialog[open], :has(dialog[open])")) next = old.nextSibling;
    else shown.insertBefore(old ?? node, next);
    if (old) morph(old, node);
  }
}

function keyOf(node) {
  const named = node.nodeName === "LABEL" ? node.querySelector("[name]") : node;
  return `${node.nodeName} ${node.getAttribute?.("id") ?? named?.getAttribute?.("name") ?? ""}`;
}

function isTheServers(node) {
  return !node.hasAttribute?.("data-mine");
}

function isAnchor(node) {
  return node.nodeType === Node.ELEMENT_NODE && isTheServers(node);
}
