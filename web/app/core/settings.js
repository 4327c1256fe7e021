// What this browser remembers. It may refuse to, which costs only convenience.

/** @type {(key: string) => any} */
export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`tidemark.${key}`) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {unknown} value null forgets it
 */
export function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(`tidemark.${key}`);
    else localStorage.setItem(`tidemark.${key}`, JSON.stringify(value));
  } catch {
    // Storage is full, or turned off.
  }
}

export function applyTheme() {
  document.documentElement.dataset.theme = recall("theme") ?? "system";
}
