// Numbers and times as people read them.

export const short = (id) => id?.slice(0, 8);

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(n, 1)) / 10);
  const value = n / 1024 ** power;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${units[power]}`;
}

/** A span of milliseconds, in its largest unit. */
export function span(milliseconds) {
  const seconds = Math.max(Math.floor(milliseconds / 1000), 0);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** The length of a call, from nanoseconds. */
export function latency(nanoseconds = 0) {
  const milliseconds = nanoseconds / 1e6;
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
}

/** A time of the API, RFC 3339 or nanoseconds, as a Date. One that is not set is undefined. */
export function date(time) {
  const parsed = new Date(typeof time === "number" ? time / 1e6 : time);
  return parsed > 0 ? parsed : undefined;
}

export const clock = (time) => time.toLocaleTimeString("en-GB");
