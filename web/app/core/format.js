// Numbers and times, for people.

const NUMBER = new Intl.NumberFormat();

/** @param {number} number */
export const count = (number) => NUMBER.format(number);

/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, size)) / 10));
  const value = size / 1024 ** power;
  return `${count(Number(value.toFixed(value < 100 ? 1 : 0)))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${count(Number(seconds.toFixed(seconds < 10 ? 1 : 0)))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${count(Math.round(seconds / 3600))} h`;
}

/** @param {number} ms */
export const playTime = (ms) => `${Math.floor(ms / 60_000)}:${`${Math.floor(ms / 1000) % 60}`.padStart(2, "0")}`;

/**
 * A format is slow to make, so each waits for its first use.
 * @param {Intl.DateTimeFormatOptions} options
 */
function lazily(options) {
  /** @type {Intl.DateTimeFormat | undefined} */
  let format;
  return () => (format ??= new Intl.DateTimeFormat(undefined, options));
}

const DATE = lazily({ dateStyle: "medium" });
const TIME = lazily({ timeStyle: "short" });
const MOMENT = lazily({ dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export const moment = (time) => MOMENT().format(new Date(time));

/**
 * The day, or the time too if that is today.
 * @param {string} time
 */
export function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? `Today, ${TIME().format(date)}` : DATE().format(date);
}

// A photo's time is what its camera's clock showed. Read and shown as UTC, no zone can move it.

const DAY = lazily({ dateStyle: "medium", timeZone: "UTC" });
const MONTH = lazily({ month: "short", year: "numeric", timeZone: "UTC" });
const TAKEN = lazily({ dateStyle: "full", timeStyle: "short", timeZone: "UTC" });

/** @param {string} time */
const wall = (time) => new Date(`${time.slice(0, 16)}Z`);

/** @param {string} time */
export const day = (time) => DAY().format(wall(time));

/** @type {(from: string, to: string) => string} */
export const days = (from, to) => DAY().formatRange(wall(from), wall(to));

/** @param {string} text such as 2021-03 */
export const month = (text) => MONTH().format(wall(`${text}-01T00:00`));

/** @param {string} time */
export const taken = (time) => TAKEN().format(wall(time));
