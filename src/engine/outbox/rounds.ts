import { GpuActorsError } from '../../base/errors.js';
import type { Routine } from '../../device/routine.js';
import { decoderOf } from '../../schema/codec.js';
import { drainRoutine, KEPT_DEAD_LETTERS, STATUS } from '../code/delivery.js';
import { messageSource } from '../code/row-source.js';
import type { BatchUsage } from '../engine.js';
import type { Executor, RunnerContext } from '../executor.js';
import { undoBytesOf, type Method } from '../plan.js';
import { reused } from '../reuse.js';
import { Scratch } from '../scratch.js';
import { STALL } from '../stall.js';
import { storedKeys } from '../store/stored-keys.js';

/** What became of a batch's sent messages. */
export interface RoundsOutcome {
  failedSends: number;
  /** The error for the limit that some of them exceeded, if any. */
  excess?: GpuActorsError;
}

/** Runs a batch's rounds of sent messages after its calls: small rounds on one lane, and large ones as rows. */
export class Rounds {
  readonly #context: RunnerContext;
  readonly #executor: Executor;
  readonly #source: ReturnType<typeof messageSource>;
  readonly #undo: Scratch;

  constructor(context: RunnerContext, executor: Executor) {
    this.#context = context;
    this.#executor = executor;
    this.#source = reused([context.analysis, messageSource], () => messageSource(context.analysis));
    this.#undo = context.resources.use(new Scratch(context.device.backend));
  }

  /** Resumes from the outboxes' state. `stoppedIn` is the kernel that left that state, and so knows any failure in it. */
  async run(now: number, signal: AbortSignal, stoppedIn?: Routine): Promise<RoundsOutcome> {
    const { outboxes } = this.#context;
    const { state } = outboxes;
    const outcome: RoundsOutcome = { failedSends: 0 };
    let routine = stoppedIn;
    while (state.status !== STATUS.done && !signal.aborted) {
      if (state.status === STATUS.betweenRounds) {
        if (!(await this.#beginRound(outcome))) break;
        if (state.count > this.#executor.laneLimits.smallRound) {
          await this.#runAsRows(now, signal, outcome);
          continue;
        }
      } else if (state.status === STATUS.failed) {
        const address = outboxes.messageAddress('this', state.cursor++);
        await this.#reportDead(address, 1, routine!.error(state.failure), outcome);
      } else if (state.status === STALL.noSlot) {
        await this.#findSlot();
      } else if (state.status === STALL.messagesFull || state.status === STALL.eventsFull) {
        await outboxes.makeRoom(state.status);
      }
      routine = await this.#drain(now);
    }
    if (signal.aborted) await this.#dropTheRest(outcome);
    await outboxes.flushEvents();
    return outcome;
  }

  /** Runs small rounds on one lane until the host is needed again. Gives the kernel, which numbers its own failures. */
  async #drain(now: number): Promise<Routine> {
    const { analysis, device, outboxes, routines, stores, stopWord } = this.#context;
    const { laneLimits } = this.#executor;
    const keys = [analysis, drainRoutine, laneLimits.smallRound, laneLimits.allowance] as const;
    const routine = routines.get(keys, () => drainRoutine(analysis, laneLimits));
    // Lets timers run: on a CPU nothing else here yields to the event loop.
    await new Promise<void>((resolve) => device.clock.immediate(resolve));
    await outboxes.writeState();
    const values = {
      undo: await this.#undo.reserve(undoBytesOf(this.#source.types)),
      stores: stores.map((store) => store.argument()),
      roundBuffers: outboxes.argument(),
      stopWord: stopWord?.address,
      now,
    };
    // A turn that may be long must not run on the calling thread, where nothing could interrupt it.
    await device.run(this.#source.isInterruptible ? Infinity : 0, (launch) => launch(routine, 1, values));
    await outboxes.readState();
    return routine;
  }

  /** Makes the remaining messages dead letters. Those of an interrupted large round are left out: any may have run. */
  async #dropTheRest(outcome: RoundsOutcome): Promise<void> {
    const { outboxes } = this.#context;
    const { cursor, count, posted } = outboxes.state;
    const error = new GpuActorsError(
      'TIMEOUT',
      'This message was dropped, since every call of its batch had been given up. Allow more time with timeoutMs.',
    );
    await this.#reportDead(outboxes.messageAddress('this', cursor), count - cursor, error, outcome);
    await this.#reportDead(outboxes.messageAddress('next', 0), posted, error, outcome);
  }

  /** Starts the next round, after applying the limits and routing. Gives whether it has any messages to run here. */
  async #beginRound(outcome: RoundsOutcome): Promise<boolean> {
    const { outboxes, analysis } = this.#context;
    const { state } = outboxes;
    const { limits } = analysis.plan;
    const outOfRounds = state.rounds >= limits.rounds;
    const count = outOfRounds ? 0 : Math.min(state.posted, limits.sends - state.sends);
    if (count < state.posted) {
      const [limit, what] = outOfRounds
        ? ['rounds' as const, 'rounds of messages']
        : ['sends' as const, 'sent messages'];
      const error = new GpuActorsError(
        'LIMIT_EXCEEDED',
        `A batch may have ${limits[limit]} ${what}. End the chain of sends sooner, or raise limits.${limit}.`,
      );
      outcome.excess ??= error;
      await this.#reportDead(outboxes.messageAddress('next', count), state.posted - count, error, outcome);
    }
    const usage = { rounds: state.rounds + 1, sends: state.sends + count };
    const staying = this.#context.router && count > 0 ? await this.#route(count, usage) : count;
    Object.assign(state, { side: 1 - state.side, cursor: 0, count: staying, posted: 0, ...usage });
    return staying > 0;
  }

  async #route(count: number, usage: BatchUsage): Promise<number> {
    const { outboxes, device, analysis, router } = this.#context;
    const address = outboxes.messageAddress('next', 0);
    const records = await device.read(address, count * analysis.messages.stride);
    const bytes = router!.route(analysis.messages, records, usage);
    if (bytes > 0 && bytes < records.length) await device.write(address, records.subarray(0, bytes));
    return bytes / analysis.messages.stride;
  }

  async #runAsRows(now: number, signal: AbortSignal, outcome: RoundsOutcome): Promise<void> {
    const { outboxes, device, analysis } = this.#context;
    const { state } = outboxes;
    const { stride } = analysis.messages;
    const inbox = outboxes.messageAddress('this', 0);
    await outboxes.flushEvents();
    await this.#executor.runRows({
      source: this.#source,
      rows: state.count,
      now,
      signal,
      keys: { part: inbox, rowBytes: stride, perRow: true },
      args: [],
      replies: [],
      columns: ([address]) => address,
      keysOf: async (type, { first, rows }) =>
        this.#keysOf(await device.read(inbox + first * stride, rows * stride), type),
      onFailures: async (entries, errorOf) => {
        const shown = Math.max(0, Math.min(entries.length / 2, KEPT_DEAD_LETTERS - outcome.failedSends));
        for (const [row, failure] of firstByRow(entries, shown))
          await this.#reportDead(inbox + row * stride, 1, errorOf(failure), outcome);
        outcome.failedSends += entries.length / 2 - shown;
      },
    });
    outboxes.endRound();
    state.cursor = state.count;
  }

  async #findSlot(): Promise<void> {
    const { outboxes, device, stores, analysis } = this.#context;
    const { state } = outboxes;
    const { stride } = analysis.messages;
    const records = await device.read(
      outboxes.messageAddress('this', state.cursor),
      (state.count - state.cursor) * stride,
    );
    const store = stores[this.#methodOf(records, 0).type.id];
    await store.makeRoom(false);
    await store.admit(() => this.#keysOf(records.subarray(0, store.window * stride), store.type));
  }

  /** Counts messages as dead letters, and reports the batch's first `KEPT_DEAD_LETTERS` to the sink. */
  async #reportDead(address: number, count: number, error: GpuActorsError, outcome: RoundsOutcome): Promise<void> {
    const { device, analysis, sink } = this.#context;
    const { stride } = analysis.messages;
    const shown = Math.min(count, KEPT_DEAD_LETTERS - outcome.failedSends);
    outcome.failedSends += count;
    if (shown <= 0) return;
    const records = await device.read(address, shown * stride);
    for (let offset = 0; offset < records.length; offset += stride) {
      const { type, name } = this.#methodOf(records, offset);
      const key = decoderOf(type.actor.key)(new DataView(records.buffer), offset + type.outboxKeyOffset);
      sink.deadLetter({ actor: type.actor.name, key, message: name, error });
    }
  }

  #methodOf(records: Uint8Array, offset: number): Method {
    return this.#context.analysis.messages.recordTypes[records[offset] | (records[offset + 1] << 8)];
  }

  #keysOf(records: Uint8Array, type: Method['type']): Uint32Array {
    const offsets: number[] = [];
    for (let offset = 0; offset < records.length; offset += this.#context.analysis.messages.stride) {
      if (this.#methodOf(records, offset).type === type) offsets.push(offset + type.outboxKeyOffset);
    }
    return storedKeys(type, records, offsets);
  }
}

/** The `count` pairs of a row and its failure that have the lowest rows. */
function firstByRow(entries: Uint32Array, count: number): [row: number, failure: number][] {
  if (count === 0) return [];
  // With its halves swapped, each pair is a 64-bit number that sorts by row.
  const swapped = entries.map((_, i) => entries[i ^ 1]);
  new BigUint64Array(swapped.buffer).sort();
  return Array.from({ length: count }, (_, i) => [swapped[2 * i + 1], swapped[2 * i]]);
}
