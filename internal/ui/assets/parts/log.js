// <berth-log src="…"> follows a task's log for as long as it is on the page and in sight.

import { Failure, request, withQuery } from "../core/api.js";
import { h, printable, render } from "../core/dom.js";
import { clock } from "../core/format.js";
import { pause, whileVisible } from "../core/time.js";
import { failure } from "./layout.js";
import { noteRefusal } from "./signin.js";

const tailBytes = 64 * 1024;
const mostCharacters = 1024 * 1024;
const retry = 3000;

// Colours and cursor movements mean nothing here.
const terminalCodes = /\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)/g;

class Log extends HTMLElement {
  #text;
  #characters = 0;
  #decoder = new TextDecoder();
  #seen; // the file and offset at which the text ends
  #removed;

  connectedCallback() {
    this.#removed = new AbortController();
    this.#say("Connecting…");
    this.#text = this.querySelector("pre");
    whileVisible(this.#removed.signal, (signal) => this.#follow(signal));
  }

  disconnectedCallback() {
    this.#removed.abort();
  }

  #say(state, error) {
    render(this, [
      error && failure(error),
      h("pre", { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log", hidden: Boolean(error) && !this.#seen }),
      h("p.state", state),
    ]);
  }

  // A stream ends with its task, which may yet be started again.
  async #follow(signal) {
    const url = withQuery(this.getAttribute("src"), { follow: true, origin: "end", offset: tailBytes });
    let broke;
    while (!signal.aborted) {
      try {
        const response = await request(url, { signal });
        this.#say("Following");
        broke = undefined;
        for await (const frame of frames(response)) this.#add(frame);
        this.#say("The log has ended.");
        while (this.hasAttribute("dead") && !signal.aborted) await pause(retry, signal);
      } catch (error) {
        if (signal.aborted) return;
        noteRefusal(error);
        broke ??= new Date();
        this.#say(`Not following since ${clock(broke)}. Trying again…`, error.status === undefined ? undefined : error);
      }
      await pause(retry, signal);
    }
  }

  // Each connection starts with the tail again, of which only what is new is added.
  #add({ File = "", Offset = 0, Data = "" }) {
    const data = Uint8Array.from(atob(Data), (c) => c.charCodeAt(0));
    const file = Number(File.split(".").pop());
    const seen = this.#seen ?? { file, offset: 0 };
    if (file < seen.file || (file === seen.file && Offset <= seen.offset)) return;
    const overlap = (file === seen.file ? seen.offset : 0) - (Offset - data.length);
    this.#seen = { file, offset: Offset };
    const gap = overlap < 0 ? `${this.#characters ? "\n" : ""}[earlier output is left out]\n` : "";
    const text = this.#decoder.decode(data.subarray(Math.max(overlap, 0)), { stream: true });
    this.#append(gap + printable(text.replace(terminalCodes, "").replaceAll("\r", "\n")));
  }

  // The view keeps to the end only if the reader is there.
  #append(text) {
    const view = this.#text;
    const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 24;
    view.append(text);
    this.#characters += text.length;
    while (this.#characters > mostCharacters) {
      this.#characters -= view.firstChild.length;
      view.firstChild.remove();
    }
    if (atEnd) view.scrollTop = view.scrollHeight;
  }
}

/** Yields the JSON frames, one a line. What follows the last is the server's reason for giving up. */
async function* frames(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
  if (rest) throw new Failure(500, rest);
}

customElements.define("berth-log", Log);

export const log = (src, dead) => h("berth-log", { key: src, src, dead });
