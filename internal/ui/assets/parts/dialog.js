// Modal dialogs and passing notices. They are outside the page, so no redraw disturbs them.

import { h, render } from "../core/dom.js";
import { capital } from "../core/format.js";
import { noteRefusal } from "./signin.js";

function open(draw) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.onclose = () => dialog.remove();
  draw(dialog);
  dialog.showModal();
}

const closer = (dialog, label) => h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, label);

export function inform(title, body) {
  open((dialog) => render(dialog, [h("h2", { id: "dialog-title" }, title), body, h("footer", closer(dialog, "Close"))]));
}

/**
 * Asks before it calls run with the values of the fields. A refusal shows in the dialog,
 * which stays open. The focus starts on the way out, so that a stray Enter does no harm.
 */
export function confirm({ title, text, fields, verb, danger, run, done }) {
  const draw = (dialog, { busy, refusal } = {}) => {
    const onsubmit = async (event) => {
      event.preventDefault();
      if (busy) return;
      draw(dialog, { busy: true });
      try {
        await run(Object.fromEntries(new FormData(event.target)));
        dialog.close();
        toast(done);
      } catch (error) {
        noteRefusal(error);
        if (dialog.open) draw(dialog, { refusal: explain(error) });
        else toast(explain(error));
      }
    };
    render(dialog, h("form", { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      h("p", text),
      fields,
      refusal && h("p.refusal", { role: "alert" }, refusal),
      h("footer",
        closer(dialog, busy ? "Close" : "Cancel"),
        h("button", { type: "submit", class: danger ? "danger" : "primary", "aria-disabled": busy && "true" }, busy ? "Working…" : verb))));
  };
  open(draw);
}

function explain(error) {
  if (error.denied) return `Not allowed: ${error.message}`;
  return error.status === 0 ? "The server did not answer, so this may or may not have happened." : capital(error.message);
}

export function toast(text) {
  const notice = document.getElementById("toasts").appendChild(document.createElement("p"));
  render(notice, text);
  setTimeout(() => notice.remove(), 6000);
}
