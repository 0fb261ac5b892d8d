// A barcode scanner that acts as a keyboard: it types faster than a person can, and ends with Enter.

import { formsInUse } from "./kept.js";
import { root } from "./root.js";

const MAX_GAP_MS = 60;
const MIN_LENGTH = 3;

let typed = "";
let lastAt = 0;

function isField(element) {
  return element.matches("textarea, input:not([type=checkbox], [type=radio], [type=file])");
}

// A scan's Enter must neither press the button that has the focus nor send a form half filled in.
function onKey(event) {
  const { key, target } = event;
  if (key === "Shift" || event.repeat) return;
  if (event.timeStamp - lastAt > MAX_GAP_MS) typed = "";
  lastAt = event.timeStamp;
  if (key === "Enter" && target.matches("[name$=barcode]")) return event.preventDefault();
  if (isField(target) || event.metaKey || event.ctrlKey !== event.altKey) return void (typed = "");
  if (key.length === 1) {
    if (key === " " && typed) event.preventDefault();
    typed += key;
    return;
  }
  const scanned = typed;
  typed = "";
  if (key !== "Enter" || scanned.length < MIN_LENGTH) return;
  event.preventDefault();
  if (document.querySelector("dialog[open]")) return;
  const holdsWork = formsInUse().some((form) => !form.closest("dialog"));
  open(`${root}/find?${new URLSearchParams({ q: scanned, go: 1 })}`, holdsWork ? "_blank" : "_self");
}

addEventListener("keydown", onKey, { capture: true });
