import { setImmediate } from 'node:timers/promises';
import { GpuActorsError } from '../../base/errors.js';
import type { Routine } from '../../device/routine.js';
import { decoderOf } from '../../schema/codec.js';
import { drainRoutine, KEPT_DEAD_LETTERS, STATUS, type Pace } from '../code/delivery.js';
import { messageSource } from '../code/row-source.js';
import type { BatchUsage } from '../engine.js';
import { OBSTACLE } from '../obstacle.js';
import type { Parts } from '../parts.js';
import { undoBytesOf, type Method } from '../plan.js';
import { reused, reusedRoutine } from '../reuse.js';
import type { RowRunner } from '../row-job.js';
import { Scratch } from '../scratch.js';
import { storedKeys } from '../store/stored-keys.js';

/** What became of a batch's messages. */
export interface Aftermath {
  failedSends: number;
  /** The limit that some of them were past. */
  excess?: GpuActorsError;
}

/** Runs a batch's rounds once its own messages have run: small ones on one lane, and large ones as rows. */
export class Rounds implements Disposable {
  readonly #parts: Parts;
  readonly #rows: RowRunner;
  readonly #pace: Pace;
  readonly #source: ReturnType<typeof messageSource>;
  readonly #undo: Scratch;
  #drain: Routine | undefined;

  constructor(parts: Parts, rows: RowRunner, pace: Pace) {
    this.#parts = parts;
    this.#rows = rows;
    this.#pace = pace;
    this.#source = reused([parts.analysis, messageSource], () => messageSource(parts.analysis));
    this.#undo = new Scratch(parts.bench.backend);
  }

  /** Goes on from the post office's ledger. `stoppedIn` is the kernel that left it so, if one did. */
  async run(now: number, signal: AbortSignal, stoppedIn?: Routine): Promise<Aftermath> {
    const { post, bench, stores } = this.#parts;
    const { ledger } = post;
    const aftermath: Aftermath = { failedSends: 0 };
    let routine = stoppedIn;
    while (ledger.status !== STATUS.done && !signal.aborted) {
      if (ledger.status === STATUS.betweenRounds) {
        if (!(await this.#beginRound(aftermath))) break;
        if (ledger.count > this.#pace.smallRound) {
          await this.#runAsRows(now, signal, aftermath);
          continue;
        }
      } else if (ledger.status === STATUS.failed) {
        await this.#bury(post.letterAddress('this', ledger.cursor++), 1, routine!.error(ledger.failure), aftermath);
      } else if (ledger.status === OBSTACLE.noSlot) {
        await this.#findSlot();
      } else if (ledger.status !== STATUS.outOfAllowance) {
        await post.clear(ledger.status);
      }
      // On a CPU nothing else here waits for the event loop.
      await setImmediate();
      await post.writeLedger();
      const drain = (routine = this.#drain ??= this.#makeDrain());
      await bench.backend.whenLaunching?.();
      const undo = this.#undo.reserve(undoBytesOf(this.#source.types));
      await bench.run(0, (launch) =>
        launch(drain, 1, { stores: stores.map((store) => store.argument()), mailbox: post.argument(), undo, now }),
      );
      await post.readLedger();
    }
    if (signal.aborted) await this.#buryTheRest(aftermath);
    await post.flushEvents();
    return aftermath;
  }

  #makeDrain(): Routine {
    const [{ analysis }, pace] = [this.#parts, this.#pace];
    return reusedRoutine([analysis, drainRoutine, pace.smallRound, pace.allowance], () => drainRoutine(analysis, pace));
  }

  /** A large round that was stopped halfway does not say which of its letters ran, so those are not among them. */
  async #buryTheRest(aftermath: Aftermath): Promise<void> {
    const { post } = this.#parts;
    const { cursor, count, posted } = post.ledger;
    const error = new GpuActorsError(
      'TIMEOUT',
      'This message was dropped, since every call of its batch had been given up. Allow more time with timeoutMs.',
    );
    await this.#bury(post.letterAddress('this', cursor), count - cursor, error, aftermath);
    await this.#bury(post.letterAddress('next', 0), posted, error, aftermath);
  }

  /** Applies the limits to what has been posted. Gives whether any of it is left to run. */
  async #beginRound(aftermath: Aftermath): Promise<boolean> {
    const { post, analysis } = this.#parts;
    const { ledger } = post;
    const { limits } = analysis.plan;
    const outOfRounds = ledger.rounds >= limits.rounds;
    const count = outOfRounds ? 0 : Math.min(ledger.posted, limits.sends - ledger.sends);
    if (count < ledger.posted) {
      const [limit, what] = outOfRounds
        ? ['rounds' as const, 'rounds of messages']
        : ['sends' as const, 'sent messages'];
      const error = new GpuActorsError(
        'LIMIT_EXCEEDED',
        `A batch may have ${limits[limit]} ${what}. End the chain of sends sooner, or raise limits.${limit}.`,
      );
      aftermath.excess ??= error;
      await this.#bury(post.letterAddress('next', count), ledger.posted - count, error, aftermath);
    }
    const spent = { rounds: ledger.rounds + 1, sends: ledger.sends + count };
    const staying = this.#parts.router && count > 0 ? await this.#passBorder(count, spent) : count;
    Object.assign(ledger, { side: 1 - ledger.side, cursor: 0, count: staying, posted: 0, ...spent });
    return staying > 0;
  }

  async #passBorder(count: number, spent: BatchUsage): Promise<number> {
    const { post, bench, analysis, router } = this.#parts;
    const address = post.letterAddress('next', 0);
    const letters = await bench.read(address, count * analysis.messages.stride);
    const bytes = router!.route(analysis.messages, letters, spent);
    if (bytes > 0 && bytes < letters.length) await bench.write(address, letters.subarray(0, bytes));
    return bytes / analysis.messages.stride;
  }

  async #runAsRows(now: number, signal: AbortSignal, aftermath: Aftermath): Promise<void> {
    const { post, bench, analysis } = this.#parts;
    const { ledger } = post;
    const { stride } = analysis.messages;
    const inbox = post.letterAddress('this', 0);
    await post.flushEvents();
    await this.#rows.run({
      source: this.#source,
      rows: ledger.count,
      now,
      signal,
      keys: { part: inbox, rowBytes: stride, perRow: true },
      args: [],
      replies: [],
      columns: ([address]) => address,
      keysOf: async (type, { first, rows }) =>
        this.#keysOf(await bench.read(inbox + first * stride, rows * stride), type),
      onFailures: async (entries, errorOf) => {
        const shown = Math.max(0, Math.min(entries.length / 2, KEPT_DEAD_LETTERS - aftermath.failedSends));
        for (const [row, failure] of firstByRow(entries, shown))
          await this.#bury(inbox + row * stride, 1, errorOf(failure), aftermath);
        aftermath.failedSends += entries.length / 2 - shown;
      },
    });
    post.endRound();
    ledger.cursor = ledger.count;
  }

  async #findSlot(): Promise<void> {
    const { post, bench, stores, analysis } = this.#parts;
    const { ledger } = post;
    const { stride } = analysis.messages;
    const letters = await bench.read(
      post.letterAddress('this', ledger.cursor),
      (ledger.count - ledger.cursor) * stride,
    );
    const store = stores[this.#methodOf(letters, 0).type.id];
    await store.makeRoom(false);
    await store.admit(() => this.#keysOf(letters.subarray(0, store.window * stride), store.type));
  }

  /** Counts letters as dead, and shows the sink a batch's first. */
  async #bury(address: number, count: number, error: GpuActorsError, aftermath: Aftermath): Promise<void> {
    const { bench, analysis, sink } = this.#parts;
    const { stride } = analysis.messages;
    const shown = Math.min(count, KEPT_DEAD_LETTERS - aftermath.failedSends);
    aftermath.failedSends += count;
    if (shown <= 0) return;
    const letters = await bench.read(address, shown * stride);
    for (let offset = 0; offset < letters.length; offset += stride) {
      const { type, name } = this.#methodOf(letters, offset);
      const key = decoderOf(type.actor.key)(new DataView(letters.buffer), offset + type.outboxKeyOffset);
      sink.deadLetter({ actor: type.actor.name, key, message: name, error });
    }
  }

  #methodOf(letters: Uint8Array, offset: number): Method {
    return this.#parts.analysis.messages.recordTypes[letters[offset] | (letters[offset + 1] << 8)];
  }

  #keysOf(letters: Uint8Array, type: Method['type']): Uint32Array {
    const offsets: number[] = [];
    for (let offset = 0; offset < letters.length; offset += this.#parts.analysis.messages.stride) {
      if (this.#methodOf(letters, offset).type === type) offsets.push(offset + type.outboxKeyOffset);
    }
    return storedKeys(type, letters, offsets);
  }

  [Symbol.dispose](): void {
    this.#undo[Symbol.dispose]();
    this.#drain?.unloadFrom(this.#parts.bench.backend);
  }
}

/** The first so many pairs of a row and its failure. */
function firstByRow(entries: Uint32Array, count: number): [row: number, failure: number][] {
  if (count === 0) return [];
  // With its halves swapped, each pair is a 64-bit number that sorts by row.
  const swapped = entries.map((_, i) => entries[i ^ 1]);
  new BigUint64Array(swapped.buffer).sort();
  return Array.from({ length: count }, (_, i) => [swapped[2 * i + 1], swapped[2 * i]]);
}
