/** So many events at one moment are a loop that waits for time to pass. */
const MAX_EVENTS_AT_ONCE = 1_000_000;
const EVENTS_PER_REAL_TURN = 2000;

interface Event {
  readonly atMs: number;
  readonly order: number;
  action: (() => void) | undefined;
}

const isBefore = (a: Event, b: Event): boolean => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** Settles once no promise has a reaction left to run, since Node runs a tick only then. */
const microtasksDone = (): Promise<void> => new Promise((done) => queueMicrotask(() => process.nextTick(done)));

/**
 * Simulated time. It runs one event at a time, and lets all that follows from one happen before the next. Events that are
 * due run by themselves, but time passes only during `run` and `advance`.
 */
export class Scheduler {
  nowMs = 0;
  /** A binary heap. */
  readonly #events: Event[] = [];
  /** How to reject each `run` that is under way. */
  readonly #runs = new Set<(error: unknown) => void>();
  #count = 0;
  #pumping: Promise<void> | undefined;

  after(delayMs: number, action: () => void): () => void {
    if (delayMs === Infinity) return () => {};
    const event: Event = { atMs: this.nowMs + Math.max(0, delayMs), order: this.#count++, action };
    let at = this.#events.length;
    for (let parent; at > 0 && isBefore(event, this.#events[(parent = (at - 1) >> 1)]); at = parent)
      this.#events[at] = this.#events[parent];
    this.#events[at] = event;
    this.#pumping ??= this.#pump();
    return () => (event.action = undefined);
  }

  /** Lets time pass until the work settles. It rejects if that takes more than `limitMs`, or an event throws. */
  run<T>(work: Promise<T>, limitMs = 600_000): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const end = (): void => (cancel(), void this.#runs.delete(fail));
      const fail = (error: unknown): void => (end(), reject(error));
      const cancel = this.after(limitMs, () => fail(new Error(`Nothing came of ${limitMs} ms of simulated time.`)));
      this.#runs.add(fail);
      work.then((value) => (end(), resolve(value)), fail);
    });
  }

  async advance(ms: number): Promise<void> {
    await this.run(new Promise<void>((resolve) => this.after(ms, resolve)), ms + 1);
    if (this.#runs.size === 0) await this.#pumping;
  }

  clear(): void {
    this.#events.length = 0;
  }

  /** Rejects whoever is letting time pass. */
  readonly fail = (error: unknown): void => {
    if (this.#runs.size === 0) throw error;
    for (const reject of this.#runs) reject(error);
  };

  async #pump(): Promise<void> {
    await microtasksDone();
    for (let [ran, atOnce] = [0, 0]; this.#events.length > 0;) {
      if (this.#events[0].atMs > this.nowMs && this.#runs.size === 0) break;
      const { atMs, action } = this.#pop();
      if (!action) continue;
      atOnce = atMs > this.nowMs ? 0 : atOnce + 1;
      this.nowMs = atMs;
      try {
        if (atOnce > MAX_EVENTS_AT_ONCE) throw new Error('Events keep coming, and no time passes.');
        action();
      } catch (error) {
        this.fail(error);
      }
      await (++ran % EVENTS_PER_REAL_TURN ? microtasksDone() : new Promise(setImmediate));
    }
    this.#pumping = undefined;
  }

  #pop(): Event {
    const events = this.#events;
    const [first, last] = [events[0], events.pop()!];
    let at = 0;
    for (let child; (child = 2 * at + 1) < events.length; at = child) {
      if (child + 1 < events.length && isBefore(events[child + 1], events[child])) child++;
      if (!isBefore(events[child], last)) break;
      events[at] = events[child];
    }
    if (at < events.length) events[at] = last;
    return first;
  }
}
