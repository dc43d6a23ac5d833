// The address holds all that a page shows, so that any view can be linked to.

import { path, withQuery } from "./api.js";

const root = "/ui/";
let routed;

/** The address as {section, id, query}. The section of a malformed one is null. */
export function route() {
  const [section, ...rest] = location.pathname.slice(root.length).split("/");
  const query = Object.fromEntries(new URLSearchParams(location.search));
  try {
    return { section, id: decodeURIComponent(rest.join("/")), query };
  } catch {
    return { section: null, id: "", query };
  }
}

/** The address of a list, or of one thing in it. */
export function href(section, id, namespace) {
  if (!id) return root + section;
  return withQuery(root + path`${section}/${id}`, { namespace: namespace === "default" ? "" : namespace });
}

/** This page's address with other parameters. An empty one is dropped. */
export const here = (changes) => withQuery(location.pathname, { ...route().query, ...changes });

export function go(address, { replace } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  routed();
}

export function onRoute(listener) {
  routed = listener;
  addEventListener("popstate", listener);
  document.addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address?.startsWith(root) || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(address, { replace: address === location.pathname + location.search });
  });
}
