// A link's code is in the fragment, and is spent by posting it: fetching a link changes nothing.

import "./stop.js";
import { handleForms } from "./forms.js";

const form = document.getElementById("sign-in");
// The page that was asked for outside this browser's root. The fragment is then that page's.
const wanted = new URLSearchParams(location.search).get("next");

// It is never taken from the address, which another server could have chosen.
if (!localStorage.getItem("root")) {
  const digits = [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0"));
  localStorage.setItem("root", `/at/${digits.join("")}`);
}
const root = localStorage.getItem("root");
for (const each of document.forms) each.setAttribute("action", `${root}/${each.id}`);
for (const each of document.links) each.href = `${root}/`;

function followLink() {
  if (!location.hash || wanted) return;
  form.elements.secret.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.requestSubmit();
  form.reset();
}

// Asked from here, since a browser sends no cookie with a link that it follows from another site.
fetch(`${root}/blank`, { redirect: "manual" }).then(({ ok }) => {
  if (ok && wanted?.startsWith("/")) location.replace(root + wanted + location.hash);
  for (const each of document.querySelectorAll(".top, #signed-in")) each.hidden = !ok;
  document.getElementById("signed-out").hidden = ok;
});

handleForms(() => {});
addEventListener("hashchange", followLink);
followLink();
