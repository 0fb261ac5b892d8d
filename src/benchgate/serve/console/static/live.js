// Keeps the page up to date, and says so when it cannot.

import { keeping } from "./kept.js";
import { morph } from "./morph.js";
import { listen } from "./pulse.js";
import { root } from "./root.js";
import { hideStopIfReset } from "./stop.js";

const SILENCE_MS = 2500;
const MAX_MS = 5000;
// A page waits this many times what it cost the server, so that it takes at most 0.5% of it.
const REST = 200;
const RETRY_MS = 2000;

const banner = document.getElementById("lost");
const staleBanner = document.getElementById("stale");
// `at` is when it was last fetched, and `trueAt` when its main part last was.
const page = { commits: null, at: Date.now(), trueAt: Date.now(), restMs: 0, gone: false };
const beat = { commits: null, at: Date.now() };
let lost = false;
let refreshing = 0;
let retriedAt = 0;

function show(link) {
  if (link === "lost" && !lost) {
    banner.querySelector("span").textContent = new Date(page.trueAt).toLocaleTimeString();
  }
  lost = link === "lost";
  banner.hidden = !lost;
  document.documentElement.dataset.link = link;
  document.getElementById("link").textContent = lost || !staleBanner.hidden ? "Not live" : "Live";
}

export async function refresh() {
  refreshing += 1;
  try {
    await navigator.locks.request("refresh", fetchPage); // One connection, for all tabs.
    if (beat.commits !== null) show("live");
  } catch {
    show("lost");
  }
  refreshing -= 1;
}

async function fetchPage() {
  const [{ commits }, askedAt] = [beat, performance.now()];
  // A page that is not there is not asked for again: the lab would record a refusal each time.
  const frameOnly = page.gone || document.querySelector("[data-still]");
  const response = await fetch(frameOnly ? `${root}/blank` : location.href, { signal: AbortSignal.timeout(MAX_MS) });
  if (response.redirected) return location.assign(response.url);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("main")) throw new Error("The lab cannot be shown.");
  // A page that has lost its source keeps what it last showed.
  const stale = !response.ok && !document.getElementById("missing");
  if (!frameOnly) showStale(stale && fresh.getElementById("why").textContent);
  const parts = document.querySelectorAll(frameOnly || stale ? "[data-live]:not(main)" : "[data-live]");
  keeping(() => parts.forEach((part) => morph(part, fresh.getElementById(part.id))));
  hideStopIfReset(askedAt, JSON.parse(document.getElementById("who").dataset.latched));
  if (!frameOnly && !stale) [document.title, page.trueAt] = [fresh.title, Date.now()];
  const costMs = Number(response.headers.get("Server-Timing").split("=")[1]);
  const restMs = response.ok ? Math.min(costMs * REST, MAX_MS) : RETRY_MS;
  Object.assign(page, { commits, at: Date.now(), restMs, gone: page.gone || response.status === 404 });
}

function showStale(why) {
  const words = why ? `${why} This page is as it was at ${new Date(page.trueAt).toLocaleTimeString()}.` : "";
  if (staleBanner.textContent !== words) staleBanner.textContent = words;
  staleBanner.hidden = !why;
  document.documentElement.toggleAttribute("data-stale", Boolean(why));
}

function isDue() {
  const changed = page.commits !== beat.commits || document.querySelector("[data-moving]");
  const waitMs = changed && !document.hidden ? page.restMs : MAX_MS;
  return lost || Date.now() - page.at >= waitMs;
}

const pulse = listen((commits) => {
  Object.assign(beat, { commits, at: Date.now() });
  if (commits === null) show("lost");
  else if (!refreshing && isDue()) refresh();
});

function watch() {
  if (Date.now() - beat.at > SILENCE_MS) {
    beat.commits = null;
    show("lost");
  }
  if (beat.commits === null && lost && !document.hidden && Date.now() - retriedAt > SILENCE_MS) {
    retriedAt = Date.now();
    pulse.takeOver();
    if (!refreshing) refresh(); // It may be the sign-in that has ended, and not the server.
  }
}

setInterval(watch, 250);
document.addEventListener("visibilitychange", watch);
