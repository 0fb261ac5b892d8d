// A link's code is in the fragment, and is spent by posting it: fetching a link changes nothing.

import { handleForms } from "./forms.js";

const form = document.getElementById("sign-in");

function followLink() {
  if (!location.hash) return;
  form.elements.secret.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.requestSubmit();
  form.reset();
}

handleForms(() => {});
addEventListener("hashchange", followLink);
followLink();
