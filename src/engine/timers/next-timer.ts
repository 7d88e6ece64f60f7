import type { AnyBackend } from '../../device/backend.js';
import type { Analysis } from '../analysis.js';
import { METHOD_WORD, SKIPPED } from '../call-record.js';
import type { CallBatch } from '../engine.js';
import type { Method } from '../plan.js';
import { ActorStore } from '../store/actor-store.js';

/** Knows when an engine's next timer may be due. A CPU's memory says so at any time, but a GPU has to be asked. */
export class NextTimer {
  /** Set once a batch on a GPU may have set a timer, until `read`. */
  isUnknown: boolean;
  readonly #stores: readonly ActorStore[];
  readonly #isOnGpu: boolean;

  constructor(stores: readonly ActorStore[], { kind }: AnyBackend) {
    this.#stores = stores.filter(({ type }) => type.timers.length > 0);
    this.isUnknown = this.#isOnGpu = kind !== 'cpu' && this.#stores.length > 0;
  }

  get atMs(): number {
    let atMs = this.isUnknown ? -Infinity : Infinity;
    for (let i = 0; i < this.#stores.length; i++) atMs = Math.min(atMs, this.#stores[i].nextTimerMs);
    return atMs;
  }

  /** Call it for each method that a batch is about to run, or with none if that could be any. */
  noteMethod({ sends, setsTimers }: Analysis, method?: Method): void {
    if (!this.#isOnGpu) return;
    const movesExpiry = method?.type.actor.ttlMs !== undefined && !method.message.readonly;
    this.isUnknown ||= !method || movesExpiry || sends[method.id] || setsTimers[method.id];
  }

  noteCalls(analysis: Analysis, { words, byteLength }: CallBatch): void {
    for (let at = 0, method; this.#isOnGpu && !this.isUnknown && 4 * at < byteLength; at += method.recordBytes / 4)
      this.noteMethod(analysis, (method = analysis.plan.methods[words[at + METHOD_WORD] & ~SKIPPED]!));
  }

  /** No kernel may be running. */
  async read(): Promise<void> {
    if (this.#isOnGpu) for (const { slots } of this.#stores) await slots.readNextTimer();
    this.isUnknown = false;
  }
}
