// The form that appears when the server refuses something.

import { onToken, setToken, signedIn } from "../core/api.js";
import { h } from "../core/dom.js";

let refusedAt;
onToken(() => (refusedAt = undefined));

/** Notes a refusal outside the page's sources, as of an action or a log. */
export function noteRefusal(error) {
  if (error.denied) refusedAt = location.pathname;
}

/** The form, if anything on the page was refused. The picker of namespaces can do without its list. */
export function signInIfRefused(data) {
  if (refusedAt !== location.pathname) refusedAt = undefined;
  const refused = refusedAt || Object.entries(data).some(([name, { error }]) => error?.denied && name !== "namespaces");
  return refused && signIn();
}

function signIn() {
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim());
  };
  return h("form.signin", { onsubmit },
    h("label", { for: "token" },
      h("strong", signedIn() ? "Your token does not allow all of this page." : "This page needs a token."),
      h("span.muted", "A token stays in this tab until you close it or sign out.")),
    // A header can carry only printable ASCII.
    h("input", { id: "token", name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off", placeholder: "Secret ID" }),
    h("button.primary", "Sign in"));
}
