/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/**
 * How many items hold, by bisection, in a list that has all of those first.
 * @template T
 * @param {T[]} list
 * @param {(item: T) => boolean} holds
 * @param {number} [known] so many are known to
 */
export function countWhile(list, holds, known = 0) {
  let [low, high] = [known, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(list[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
