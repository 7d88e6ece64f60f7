// Sessions that end once they have been idle for a while, as plain JavaScript would keep them.

/** Clicks in order of time. */
export interface Clicks {
  readonly keys: Uint32Array;
  readonly timesMs: Float64Array;
}

/** Called for each session that ends. */
export type OnEnd = (key: number, clicks: number, atMs: number) => void;

interface Session {
  readonly key: number;
  clicks: number;
  endMs: number;
}

/**
 * A `Map` of sessions, and a binary heap of their times. A click only changes its session, whose entry in the heap is
 * moved down once it comes to the top too early.
 */
export class HeapOfSessions {
  readonly #byKey = new Map<number, Session>();
  readonly #heap: Session[] = [];
  readonly #timesMs: number[] = [];

  click(key: number, endMs: number): void {
    // As a signed number, a key is one of V8's small integers, which a Map finds soonest.
    const known = this.#byKey.get(key | 0);
    if (known) {
      known.clicks++;
      known.endMs = endMs;
      return;
    }
    const [session, heap, timesMs] = [{ key: key | 0, clicks: 1, endMs }, this.#heap, this.#timesMs];
    this.#byKey.set(session.key, session);
    let hole = heap.length;
    for (; hole > 0 && timesMs[(hole - 1) >> 1] > endMs; hole = (hole - 1) >> 1) this.#move(hole, (hole - 1) >> 1);
    heap[hole] = session;
    timesMs[hole] = endMs;
  }

  advance(toMs: number, onEnd: OnEnd): void {
    const [heap, timesMs] = [this.#heap, this.#timesMs];
    while (heap.length > 0 && timesMs[0] <= toMs) {
      const top = heap[0];
      if (top.endMs > timesMs[0]) {
        this.#sink(top, top.endMs);
        continue;
      }
      this.#byKey.delete(top.key);
      onEnd(top.key >>> 0, top.clicks, top.endMs);
      const [last, lastMs] = [heap.pop()!, timesMs.pop()!];
      if (heap.length > 0) this.#sink(last, lastMs);
    }
  }

  #sink(session: Session, timeMs: number): void {
    const timesMs = this.#timesMs;
    let hole = 0;
    for (let child = 1; child < timesMs.length; child = 2 * hole + 1) {
      if (child + 1 < timesMs.length && timesMs[child + 1] < timesMs[child]) child++;
      if (timesMs[child] >= timeMs) break;
      this.#move(hole, child);
      hole = child;
    }
    this.#heap[hole] = session;
    timesMs[hole] = timeMs;
  }

  #move(to: number, from: number): void {
    this.#heap[to] = this.#heap[from];
    this.#timesMs[to] = this.#timesMs[from];
  }
}

/** Gives each session a `setTimeout`, which its later clicks refresh. It settles once all have ended. */
export function endByTimeouts(keys: Uint32Array, idleMs: number, onEnd: OnEnd): Promise<void> {
  return new Promise((resolve) => {
    const byKey = new Map<number, { clicks: number; timer: NodeJS.Timeout }>();
    function end(key: number): void {
      onEnd(key >>> 0, byKey.get(key)!.clicks, 0);
      byKey.delete(key);
      if (byKey.size === 0) resolve();
    }
    for (const key of keys) {
      const known = byKey.get(key | 0);
      if (known) known.clicks++;
      if (known) known.timer.refresh();
      else byKey.set(key | 0, { clicks: 1, timer: setTimeout(end, idleMs, key | 0) });
    }
  });
}
