// A list, a set or a map for each key, as plain JavaScript would keep them. Each function gives one that runs some rows.

export const WINDOW = 16;

/** Keys are below 2³⁰, so that they are V8's small integers, which a Map finds soonest. */
export type RunRows = (keys: Uint32Array, items: Uint32Array, replies: Float64Array) => void;

/** Each row adds its item to its key's window, and gets the window's sum. */
export function plainWindows(): RunRows {
  const windows = new Map<number, { sum: number; items: number[] }>();
  return (keys, items, replies) => {
    for (let row = 0; row < keys.length; row++) {
      let window = windows.get(keys[row]);
      if (!window) windows.set(keys[row], (window = { sum: 0, items: [] }));
      window.sum += items[row];
      if (window.items.push(items[row]) > WINDOW) window.sum -= window.items.shift()!;
      replies[row] = window.sum;
    }
  };
}

/** Each row gets the number of distinct items that its key has had. */
export function plainSets(): RunRows {
  const sets = new Map<number, Set<number>>();
  return (keys, items, replies) => {
    for (let row = 0; row < keys.length; row++) {
      let seen = sets.get(keys[row]);
      if (!seen) sets.set(keys[row], (seen = new Set()));
      replies[row] = seen.add(items[row]).size;
    }
  };
}

function count(counts: Map<number, number>, item: number): number {
  const times = (counts.get(item) ?? 0) + 1;
  counts.set(item, times);
  return times;
}

/** Each row gets the number of times that its key has had its item. */
export function plainCounts(): RunRows {
  const maps = new Map<number, Map<number, number>>();
  return (keys, items, replies) => {
    for (let row = 0; row < keys.length; row++) {
      let counts = maps.get(keys[row]);
      if (!counts) maps.set(keys[row], (counts = new Map()));
      replies[row] = count(counts, items[row]);
    }
  };
}

/** The same where there is only one key. */
export function plainOneMap(): RunRows {
  const counts = new Map<number, number>();
  return (_, items, replies) => {
    for (let row = 0; row < items.length; row++) replies[row] = count(counts, items[row]);
  };
}
