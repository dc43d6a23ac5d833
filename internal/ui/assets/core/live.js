// Keeps a page's sources fresh.
//
// A browser has six connections to a host, for all its tabs. So a page holds just one
// blocking query, on a route that costs nothing, and reads its sources again whenever
// that ends. A window without the focus asks now and then, and a hidden tab not at all.

import { read, withQuery } from "./api.js";
import { pause, whileVisible } from "./time.js";

const hold = 5000; // The end of a wait is also the proof that the server lives.
const lateness = 4000; // how much longer it may take
const patience = 15000; // for a source; a server without a quorum says so within 7 s
const interval = 2000; // between tries, and between the reads of a window without the focus
const leastRest = 250;
const freshFor = hold + lateness + interval;

/**
 * Follows a page's sources, a map from name to URL, of which the first is what the page is
 * about. Those that it names as costly are read at most once an interval.
 * In the result, data[name] is {value, next} or {error}, and is absent until it is known.
 * What an earlier follower of the same page knew stands in until then.
 */
export function follow({ sources, costly = [] }, earlier, changed) {
  const stopped = new AbortController();
  const live = {
    data: Object.fromEntries(Object.entries(earlier?.data ?? {}).filter(([name]) => name in sources)),
    /** When the first source was last answered. */
    heard: earlier?.heard,
    /** The failure, while the server is out of reach. */
    outage: earlier?.outage,
    fresh: () => !live.outage && Date.now() - live.heard < freshFor,
    stop: () => stopped.abort(),
  };
  whileVisible(stopped.signal, (signal) => {
    const readers = Object.entries(sources).map(([name, url], i) => {
      const load = () => loadSource(live, { name, url, primary: i === 0 }, signal).then(changed);
      if (!costly.includes(name)) return oneAtATime(load);
      const refresh = oneAtATime(() => load().then(() => pause(interval, signal)));
      return () => void refresh();
    });
    watch(live, readers, signal, changed);
  });
  return live;
}

async function watch(live, readers, signal, changed) {
  let index;
  while (!signal.aborted) {
    const block = index && document.hasFocus();
    const query = block ? { index, wait: `${hold}ms` } : {};
    try {
      ({ index } = await read(withQuery("/status/leader", query), signal, hold + lateness));
    } catch (error) {
      index = undefined;
      if (signal.aborted) return;
      if (error.outage) {
        live.outage = error;
        changed();
        await pause(interval, signal);
        continue;
      }
    }
    // The reads begin after the index is known, so no change falls between the two.
    const began = Date.now();
    await Promise.race([Promise.all(readers.map((refresh) => refresh())), pause(interval, signal)]);
    // A busy cluster changes all the time, and a page must not keep its server busier still.
    await pause(index && document.hasFocus() ? Math.max(leastRest, Date.now() - began) : interval, signal);
  }
}

/** A call during the work has it done once more afterwards, and returns at once: a slow source delays no other. */
function oneAtATime(work) {
  let busy = false;
  let again = false;
  return async () => {
    again = true;
    if (busy) return;
    busy = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      busy = false;
    }
  };
}

async function loadSource(live, { name, url, primary }, signal) {
  const answer = await read(url, signal, patience).catch((error) => ({ error }));
  const outage = answer.error?.outage ? answer.error : undefined;
  // The first source tells whether the whole server is gone, and may be a moment behind.
  if (outage && !primary) await pause(leastRest, signal);
  if (signal.aborted) return;
  if (primary) Object.assign(live, { outage }, !outage && { heard: Date.now() });
  // An old answer stays only beneath the notice that says how old it is.
  if (!(outage && live.outage && live.data[name]?.url === url)) live.data[name] = { ...answer, url };
}
