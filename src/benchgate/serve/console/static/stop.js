// The e-stop. It waits for no lane, lock or earlier press, and is tried even when the lab seems lost.

import { closeDialog } from "./dialogs.js";

const PATIENCE_MS = 2000;
const USE_PHYSICAL = "Use the physical stop.";

const panel = document.getElementById("stopped");
const result = panel.querySelector("div");
let presses = 0;
let answeredAt = Infinity;

function say(words) {
  const line = Object.assign(document.createElement("h2"), { className: "bad", textContent: words });
  result.replaceChildren(line);
}

function show(html) {
  result.innerHTML = html;
  answeredAt = performance.now();
}

// The answer is no longer true once a device that it names has been reset.
export function hideStopIfReset(askedAt, latched) {
  const named = [...result.querySelectorAll("[data-latched-here]")];
  if (askedAt > answeredAt && named.some((each) => !latched.includes(each.dataset.latchedHere))) {
    panel.hidden = true;
  }
}

// Whatever gets the focus is scrolled clear of the header, however tall that has become.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.offsetHeight + 16}px`;
}).observe(panel.closest("header"));

document.getElementById("stop").addEventListener("submit", async (event) => {
  event.preventDefault();
  const sent = fetch(event.target.getAttribute("action"), { method: "POST", priority: "high", keepalive: true });
  const press = ++presses;
  const ifLatest = (tell) => press === presses && tell();
  closeDialog(); // It would hide the answer. What was typed in it stays.
  answeredAt = Infinity;
  say("Stopping…");
  panel.hidden = false;
  const late = setTimeout(ifLatest, PATIENCE_MS, () => say(`The lab has not answered. ${USE_PHYSICAL}`));
  try {
    const reply = await (await sent).json();
    if (reply.html) ifLatest(() => show(reply.html));
    else ifLatest(() => say(`The stop was refused. ${USE_PHYSICAL} ${reply.message}`));
  } catch {
    ifLatest(() => say(`The stop may not have reached the lab. ${USE_PHYSICAL}`));
  }
  clearTimeout(late);
});

panel.querySelector("button").addEventListener("click", () => (panel.hidden = true));
