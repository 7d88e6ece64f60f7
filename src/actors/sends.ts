import type { Clock } from '../base/clock.js';
import type { CallOptions } from '../base/deadline.js';
import { GpuActorsError } from '../base/errors.js';
import { PendingCall } from '../base/pending-call.js';
import { SILENT } from '../telemetry/logger.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { CallRecords, type Endpoint } from './call-records.js';
import { overloaded, QUEUE_LIMITS } from './limits.js';

/** The sends of one batch that have yet to run. */
export class SendRecords extends CallRecords {
  /** The batch's time, and how many of its sends have failed, once a shortcut has run some. */
  now: number | undefined;
  failed = 0;
  hasBegun = false;
  /** Set once a shortcut has left some. The rest of the batch then waits for its turn. */
  hasWaited = false;
  /** Set while a record is being written past its end. An argument's getter can call the silo meanwhile. */
  isBeingWritten = false;
}

/** One batch of one-way calls. It comes to the number whose turns failed. */
export interface Sends {
  readonly op: 'sends';
  readonly records: SendRecords;
  /** By the id of their method, all that its records may be for. */
  readonly endpoints: readonly Endpoint[];
}

/** The part of a port's shortcut that is for sends. */
export interface SendShortcut {
  /** Takes the sends that it has run out of the batch, which may still grow. */
  sends(records: SendRecords): void;
  /** Whether so much has run at once that timers and I/O are due a turn. */
  isLoopDue(): boolean;
}

/** What has become of the sends since the last flush. */
interface Tally {
  batches: number;
  failed: number;
  error?: unknown;
  isAwaited?: boolean;
}

type Submit = (sends: Sends, options: CallOptions | undefined) => Promise<number>;

/** The codes that tell a caller that nothing ran, and that it can try again. */
const SAFE_TO_REPEAT: string[] = ['TIMEOUT', 'ABORTED', 'STOPPED', 'OVERLOADED'];

/** What a flush rejects with. Repeating all of several batches, of which only one was lost, would run the others twice. */
function lossOf({ batches, error }: Tally): unknown {
  if (batches < 2 || !(error instanceof GpuActorsError) || !SAFE_TO_REPEAT.includes(error.code)) return error;
  const message = `Some of the sends since the last flush did not run (${error.code}), and others may have. Read the state before sending them again.`;
  return new GpuActorsError('OUTCOME_UNKNOWN', message, { cause: error });
}

const settled = Promise.resolve();

/** A shortcut gets the sends each time there are this many bytes of them, which are then still in the core's cache. */
const PIECE_BYTES = 32 << 10;

/** Gathers a client's one-way calls into batches, and keeps count of how those end. */
export class SendQueue {
  /** The batch that is being filled, unless nothing has been sent since the last one was submitted. */
  open: SendRecords | undefined;
  readonly #submit: Submit;
  readonly #shortcut: SendShortcut | undefined;
  readonly #clock: Clock;
  readonly #logger: Telemetry['logger'];
  readonly #endpoints: Endpoint[] = [];
  /** The memory of a batch that has run. Filling it again is much faster than touching new pages, but it may be large. */
  #spare: SendRecords | WeakRef<SendRecords> | undefined;
  #waitingBatches = 0;
  #room = QUEUE_LIMITS.bytes;
  /** The size of the open batch from which a send has more to do than to add its record. */
  #mark = 0;
  #tally: Tally = { batches: 0, failed: 0 };
  /** Resolves once all the batches so far are over. */
  #over: Promise<unknown> = settled;

  constructor(
    submit: Submit,
    shortcut: SendShortcut | undefined,
    { clock, telemetry }: { clock: Clock; telemetry: Telemetry },
  ) {
    this.#submit = submit;
    this.#shortcut = shortcut;
    this.#clock = clock;
    this.#logger = telemetry.logger;
  }

  /** Gives the function that adds a send of one message. `admit` may refuse to open a batch. */
  senderFor(endpoint: Endpoint, admit: () => void): (key: unknown, options: unknown, args: unknown) => void {
    const [{ write }, { id, recordBytes }] = [endpoint, endpoint.method];
    this.#endpoints[id] = endpoint;
    return (key, _, args) => {
      let records = this.open;
      if (!records || records.isBeingWritten || records.byteLength + recordBytes > this.#mark)
        records = this.#makeRoom(recordBytes, admit);
      const offset = records.byteLength;
      records.isBeingWritten = true;
      try {
        write(records.view, offset, key, args);
      } finally {
        records.isBeingWritten = false;
      }
      if (records === this.open) records.byteLength = offset + recordBytes;
      else this.#addWritten(records, offset, recordBytes, admit);
    };
  }

  /** Gives the open batch its place in the order. */
  readonly endBatch = (options?: CallOptions | void): void => {
    const [records, tally, before] = [this.open, this.#tally, this.#over];
    if (!records) return;
    this.open = undefined;
    if (!options && records.byteLength <= PIECE_BYTES) this.#tryShortcut(records);
    const { byteLength } = records;
    tally.batches++;
    tally.failed += records.failed;
    if (byteLength === 0) return this.#keep(records);
    this.#waitingBatches++;
    this.#room -= byteLength;
    const end = (): Promise<unknown> => (this.#waitingBatches--, (this.#room += byteLength), before);
    this.#over = this.#submit({ op: 'sends', records, endpoints: this.#endpoints }, options ?? undefined).then(
      (failed) => ((tally.failed += failed), this.#keep(records), end()),
      (error: unknown) => (this.#noteLoss(tally, error), end()),
    );
  };

  /** Its deadline and its signal are also those of the batch that it ends. */
  flush(options: CallOptions | undefined): Promise<{ failed: number }> {
    this.endBatch(options);
    const tally = Object.assign(this.#tally, { isAwaited: true });
    this.#tally = { batches: 0, failed: 0 };
    const isLoopDue = this.#shortcut?.isLoopDue();
    if (this.#waitingBatches === 0 && !options && !isLoopDue)
      return tally.error ? Promise.reject(lossOf(tally)) : Promise.resolve({ failed: tally.failed });
    const call = new PendingCall<{ failed: number }>(this.#clock, 'flush()', options, true);
    call.begin();
    const batches = this.#over;
    const over = isLoopDue ? new Promise((resume) => this.#clock.immediate(() => resume(batches))) : batches;
    void over.then(() => (tally.error ? call.reject(lossOf(tally)) : call.resolve({ failed: tally.failed })));
    return call.result;
  }

  /** Adds a record whose batch was ended, by a getter's call, while it was being written. */
  #addWritten(ended: SendRecords, offset: number, recordBytes: number, admit: () => void): void {
    const records = this.#makeRoom(recordBytes, admit);
    records.words.set(ended.words.subarray(offset / 4, (offset + recordBytes) / 4), records.byteLength / 4);
    records.byteLength += recordBytes;
  }

  #makeRoom(recordBytes: number, admit: () => void): SendRecords {
    if (this.open?.isBeingWritten) this.endBatch();
    const records = this.open ?? this.#openBatch(admit);
    const isPiece = records.byteLength <= PIECE_BYTES && records.byteLength + recordBytes > PIECE_BYTES;
    if (isPiece) this.#tryShortcut(records);
    const end = records.byteLength + recordBytes;
    if (end > this.#room) throw overloaded(`${QUEUE_LIMITS.bytes} bytes of sends`);
    records.reserve(end);
    this.#mark = Math.min(this.#room, records.view.byteLength, end > PIECE_BYTES ? Infinity : PIECE_BYTES);
    return records;
  }

  #tryShortcut(records: SendRecords): void {
    try {
      if (records.byteLength > 0 && !records.hasWaited) this.#shortcut?.sends(records);
      records.hasWaited = records.byteLength > 0;
    } catch (error) {
      records.byteLength = 0;
      this.#noteLoss(this.#tally, error);
    }
  }

  #openBatch(admit: () => void): SendRecords {
    admit();
    if (this.#waitingBatches >= QUEUE_LIMITS.batches) throw overloaded(`${QUEUE_LIMITS.batches} batches of sends`);
    const records = (this.#spare instanceof WeakRef ? this.#spare.deref() : this.#spare) ?? new SendRecords();
    this.#spare = records.now = undefined;
    records.byteLength = records.failed = this.#mark = 0;
    records.hasWaited = records.hasBegun = false;
    void settled.then(this.endBatch);
    return (this.open = records);
  }

  #keep(records: SendRecords): void {
    if (records.isBeingWritten) return;
    this.#spare = records.view.byteLength > 2 * PIECE_BYTES ? new WeakRef(records) : records;
  }

  /** A program that never flushes would otherwise not hear of it. */
  #noteLoss(tally: Tally, error: unknown): void {
    if (tally.error) return;
    tally.error = error;
    const message = `Some sends may not have run. ${error instanceof GpuActorsError ? error.message : String(error)}`;
    if (this.#logger !== SILENT) this.#logger.error({ err: error }, message);
    else if (!tally.isAwaited) process.emitWarning(message, { code: 'GPU_ACTORS_SENDS_LOST' });
  }
}
