// Tables, and the controls that narrow and page them on the server.

import { withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, here, route } from "../core/router.js";
import { empty, heading, loaded } from "./layout.js";

const pageSize = 50;
const scopeKey = "berth.namespace";

/** Tokens lead only forward, so the way back is remembered: from a page's address to the token before it. */
const cameFrom = new Map();

/** A table whose columns map a heading to a function of the row. A column that is false is left out. */
export function table(rows, columns, none) {
  if (!rows?.length) return empty(none);
  const shown = Object.entries(columns).filter(([, cell]) => cell);
  return h("table",
    h("thead", h("tr", shown.map(([name]) => h("th", { scope: "col" }, name)))),
    h("tbody", rows.map((row) => h("tr", { key: `${row.Namespace} ${row.ID}`, "data-row": true },
      shown.map(([name, cell]) => h("td", { key: name, "data-label": name }, cell(row)))))));
}

/** The URL of the page of a listing that the address asks for, under the parameter. */
export function paged(url, query, parameter = "from") {
  return withQuery(url, { per_page: pageSize, next_token: route().query[parameter], ...query });
}

/** Draws a page of a listing, with the way to the others. */
export function pages(source, draw, parameter = "from") {
  const token = route().query[parameter] ?? "";
  const to = (other) => here({ [parameter]: other });
  if (source?.next && source.next !== token) cameFrom.set(to(source.next), token);
  const previous = cameFrom.get(to(token));
  return [
    loaded(source, draw),
    (token || source?.next) && h("nav.pager", { "aria-label": "Pages" },
      token && h("a.button", { key: "first", href: to("") }, "First"),
      token && previous !== undefined && h("a.button", { key: "previous", href: to(previous) }, "Previous"),
      source?.next && h("a.button", { key: "next", href: to(source.next) }, "Next")),
  ];
}

/** The namespace of the lists: the address's, or else the one last picked, or else all. */
export const scope = () => route().query.namespace ?? sessionStorage.getItem(scopeKey) ?? "*";

export function namespacePicker(namespaces) {
  const names = new Set(["*", ...(namespaces?.value ?? []).map(({ Name }) => Name), scope()]);
  const onchange = ({ target }) => {
    sessionStorage.setItem(scopeKey, target.value);
    go(here({ namespace: target.value, from: "" }));
  };
  return h("select", { "aria-label": "Namespace", value: scope(), onchange },
    [...names].map((name) => h("option", { key: name, value: name }, name === "*" ? "All namespaces" : name)));
}

/**
 * A page that is one listing. Its draw takes the rows and the words for there being none.
 * A listing that is not namespaced has no picker.
 */
export function listPage({ title, url, query, namespaced, none, draw }) {
  const { prefix } = route().query;
  const where = namespaced && scope() !== "*" ? ` in namespace ${scope()}` : "";
  const nothing = prefix ? `No ID${where} begins with “${prefix}”.` : where ? `No ${title.toLowerCase()}${where}.` : none;
  const oninput = ({ target }) => go(here({ prefix: target.value, from: "" }), { replace: true });
  return {
    title: () => title,
    sources: {
      rows: paged(url, { ...query, prefix, namespace: namespaced && scope() }),
      ...(namespaced && { namespaces: "/namespaces" }),
    },
    draw: (data) => [
      heading({
        title,
        tools: [
          h("input", { type: "search", value: prefix, oninput, placeholder: "ID begins with…", "aria-label": "ID begins with", spellcheck: "false", autocapitalize: "off" }),
          namespaced && namespacePicker(data.namespaces),
        ],
      }),
      h("section.card", pages(data.rows, (rows) => draw(rows, nothing))),
    ],
  };
}

/** The column of namespaces, for rows that are not all in the default one. */
export const namespaceColumn = (rows) => rows.some(({ Namespace }) => Namespace !== "default") && (({ Namespace }) => Namespace);
