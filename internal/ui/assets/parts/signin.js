// The form that appears when the server refuses a read.

import { setToken, signedIn } from "../core/api.js";
import { h } from "../core/dom.js";

export function signIn() {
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
