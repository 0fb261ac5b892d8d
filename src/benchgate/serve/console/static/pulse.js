// The server's heartbeat. All of a browser's tabs share one stream: a browser allows only six
// connections to a host, and with one for each tab the e-stop would wait behind them.

import { root } from "./root.js";

const channel = new BroadcastChannel("pulse");
let resign = new AbortController();

// `hear` is given the count of the lab's commits, or null when the stream breaks.
export function listen(hear) {
  channel.onmessage = ({ data }) => hear(data);
  const tell = (data) => {
    channel.postMessage(data);
    hear(data);
  };

  // The tab that holds the lock has the stream. One that is robbed of it queues for it again.
  async function lead(steal) {
    resign.abort();
    const { signal } = (resign = new AbortController());
    let source;
    const stream = () => {
      if (signal.aborted) return;
      source = new EventSource(`${root}/pulse`);
      source.onmessage = ({ data }) => tell(data);
      source.onerror = () => leaving || tell(null);
      return new Promise((resolve) => signal.addEventListener("abort", resolve));
    };
    await navigator.locks.request("pulse", steal ? { steal } : { signal }, stream).catch(() => {});
    source?.close();
    if (!signal.aborted) lead(false);
  }

  let leaving = false;
  addEventListener("pagehide", () => (leaving = true));
  addEventListener("pageshow", () => (leaving = false));
  lead(!document.hidden);
  return { takeOver: () => lead(true) };
}
