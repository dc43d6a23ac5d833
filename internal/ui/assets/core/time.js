// Waiting, in ways that can be called off.

/** Resolves after the time, or once the signal is aborted. */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", end);
  });
}

/** Starts the work each time that the tab is shown, with a signal that ends it when the tab is hidden. */
export function whileVisible(stopped, work) {
  let shown;
  const change = () => {
    shown?.abort();
    if (document.hidden || stopped.aborted) return;
    shown = new AbortController();
    work(shown.signal);
  };
  document.addEventListener("visibilitychange", change, { signal: stopped });
  stopped.addEventListener("abort", change);
  change();
}
