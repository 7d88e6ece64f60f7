import { GpuActorsError } from '../../base/errors.js';
import type { Memory } from '../../device/backend.js';
import { KEPT_DEAD_LETTERS, LEDGER_FIELDS, type Ledger } from '../code/delivery.js';
import type { RowSource } from '../code/row-source.js';
import { REPORT } from '../code/rows.js';
import { MAX_LETTERS } from '../code/tray.js';
import type { EventSink } from '../engine.js';
import { OBSTACLE } from '../obstacle.js';
import { Scratch } from '../scratch.js';
import type { Analysis } from '../analysis.js';
import type { Workbench } from '../workbench.js';
import { MAX_SLICE_BYTES, readEventColumns, reserveForColumns } from './event-columns.js';
import { TrayBuffer } from './tray-buffer.js';

const FIRST_BYTES = 32 << 10;
const MAX_BATCH_EVENT_BYTES = 2 ** 30;
/** The fewest events that the device transposes, since that takes several launches. It is an estimate. */
const MANY_EVENTS = 2048;

const emptyLedger = (): Ledger => Object.fromEntries(LEDGER_FIELDS.map((name) => [name, 0])) as never;

/** The memory through which a batch's messages and events pass. */
export class PostOffice implements Disposable {
  /** The host's copy, which is the true one from `readLedger` until `writeLedger`. */
  ledger = emptyLedger();
  readonly ledgerMemory: Memory;
  readonly #analysis: Analysis;
  readonly #bench: Workbench;
  readonly #sink: EventSink;
  readonly #sendTray: TrayBuffer;
  readonly #eventTray: TrayBuffer;
  readonly #columnScratch: Scratch;
  #mail: { memory: Memory; capacity: number };
  #events: { memory: Memory; capacity: number };
  /** Mail buffers that have been outgrown, from which a round may still be reading. */
  #outgrown: Memory[] = [];
  #eventBytes = 0;

  constructor(analysis: Analysis, bench: Workbench, sink: EventSink) {
    this.#analysis = analysis;
    this.#bench = bench;
    this.#sink = sink;
    this.ledgerMemory = bench.backend.allocate(4 * LEDGER_FIELDS.length);
    this.#mail = this.#allocateMail(0);
    this.#events = this.#allocateEvents(0);
    this.#columnScratch = new Scratch(bench.backend);
    this.#sendTray = new TrayBuffer(bench, analysis.messages.stride);
    this.#eventTray = new TrayBuffer(bench, analysis.events.stride);
  }

  /** The `Mailbox` that kernels take. Any of its methods may change it. */
  argument(): object {
    const [mail, events] = [this.#mail, this.#events];
    return {
      ledger: this.ledgerMemory.address,
      mail: mail.memory.address,
      mailCapacity: mail.capacity,
      events: events.memory.address,
      eventCapacity: events.capacity,
    };
  }

  get eventsAddress(): number {
    return this.#events.memory.address;
  }

  /** The address of a letter of this round, or of the next. */
  letterAddress(round: 'this' | 'next', position: number): number {
    const side = round === 'this' ? this.ledger.side : 1 - this.ledger.side;
    return this.#mail.memory.address + (side * this.#mail.capacity + position) * this.#analysis.messages.stride;
  }

  async readLedger(): Promise<void> {
    const words = await this.#bench.readWords(this.ledgerMemory.address, LEDGER_FIELDS.length);
    LEDGER_FIELDS.forEach((name, i) => (this.ledger[name] = words[i]));
  }

  writeLedger(): Promise<void> {
    return this.#bench.write(
      this.ledgerMemory.address,
      Uint32Array.from(LEDGER_FIELDS, (name) => this.ledger[name]),
    );
  }

  /** Makes room for the turn that met a full mailbox. */
  async clear(obstacle: number): Promise<void> {
    if (obstacle === OBSTACLE.mailFull) {
      await this.#reserveMail(this.#mail.capacity + 1, this.ledger.count);
      this.endRound();
    } else if (this.ledger.events > 0) {
      await this.flushEvents();
    } else {
      await this.#bench.backend.whenLaunching?.();
      this.#reserveEvents(this.#events.capacity + 1);
    }
  }

  async flushEvents(): Promise<void> {
    const [format, count] = [this.#analysis.events, this.ledger.events];
    const bytes = count * format.stride;
    this.ledger.events = 0;
    if (bytes === 0 || !this.#sink.listening) return;
    this.#eventBytes += bytes;
    if (this.#eventBytes > MAX_BATCH_EVENT_BYTES) {
      throw new GpuActorsError('LIMIT_EXCEEDED', 'One batch made over a gibibyte of events. Make smaller calls.');
    }
    const wanted = this.#sink.wantedAsColumns;
    const most = Math.min(count, Math.ceil(MAX_SLICE_BYTES / format.stride));
    if (!wanted || count < MANY_EVENTS || !(await reserveForColumns(this.#bench, this.#columnScratch, format, most)))
      return this.#sink.events(format, await this.#bench.read(this.eventsAddress, bytes));
    for (const recordType of format.recordTypes.filter((each) => wanted.has(each))) {
      for (let first = 0; first < count; first += most) {
        const records = this.eventsAddress + first * format.stride;
        const slice = { format, records, count: Math.min(most, count - first) };
        const arrays = await readEventColumns(this.#bench, this.#columnScratch, slice, recordType);
        if (arrays[0].length > 0) this.#sink.eventColumns(recordType, arrays);
      }
    }
  }

  /** The trays of `Rows`, for a chunk. */
  trays({ sends, emits }: RowSource, rows: number): object {
    return {
      sendTray: sends && this.#sendTray.argument(rows, this.#sendRoom),
      eventTray: emits && this.#eventTray.argument(rows, this.#sink.listening ? MAX_LETTERS : 0),
    };
  }

  /** Grows the trays that a chunk filled, and mends its report so that it can go on. */
  async growTrays(report: Uint32Array): Promise<void> {
    report[REPORT.trayFull] = 0;
    for (const [tray, word] of [[this.#sendTray, REPORT.sends] as const, [this.#eventTray, REPORT.events] as const]) {
      const isFull = report[word] > tray.capacity;
      report[word] = Math.min(report[word], tray.capacity);
      if (report[word] > 0) await tray.dropUncommitted(report[word]);
      if (isFull) await tray.grow();
    }
  }

  /** Empties the trays after a chunk: messages into the next round, and events to the host. */
  async collect(rows: number, report: Uint32Array): Promise<void> {
    const { ledger } = this;
    const [sends, events] = [report[REPORT.sends], report[REPORT.events]];
    if (sends > 0) {
      const room = this.#sendRoom;
      await this.#reserveMail(ledger.posted + Math.min(sends, room), 0);
      ledger.posted += await this.#sendTray.deliver(rows, sends, room, this.letterAddress('next', ledger.posted));
    }
    if (events > 0) {
      await this.#bench.backend.whenLaunching?.();
      this.#reserveEvents(events);
      ledger.events = await this.#eventTray.deliver(rows, events, MAX_LETTERS, this.eventsAddress);
      await this.flushEvents();
    }
  }

  /** Posts letters from elsewhere, when there are no others. */
  async accept(letters: Uint8Array): Promise<void> {
    const count = letters.length / this.#analysis.messages.stride;
    await this.#reserveMail(count, 0);
    await this.#bench.write(this.letterAddress('next', 0), letters);
    this.ledger.posted = count;
  }

  /** For a batch that is over, wherever its rounds ran. */
  countSpent(rounds: number, sends: number): void {
    const { counters } = this.#bench.telemetry;
    if (!counters) return;
    counters.rounds += rounds;
    counters.sends += sends;
  }

  endRound(): void {
    for (const memory of this.#outgrown.splice(0)) memory.free();
  }

  beginBatch(): void {
    this.ledger = emptyLedger();
    this.#eventBytes = 0;
  }

  /** A batch that was cut short may have left letters in the trays, and taken much memory. */
  async endBatch(cutShort: boolean): Promise<void> {
    this.ledger = emptyLedger();
    if (cutShort) this.#freeTrays();
    await this.writeLedger();
    if (!cutShort) return;
    await this.#bench.backend.whenLaunching?.();
    // Each buffer is freed only once it has a successor, since the next batch needs one even if memory is short.
    this.#replaceEvents(0);
    this.#replaceMail(0);
    this.endRound();
  }

  [Symbol.dispose](): void {
    this.#freeTrays();
    for (const memory of [this.#mail.memory, this.#events.memory, this.ledgerMemory]) memory.free();
  }

  #freeTrays(): void {
    this.endRound();
    for (const each of [this.#sendTray, this.#eventTray, this.#columnScratch]) each[Symbol.dispose]();
  }

  get #mostWanted(): number {
    return this.#analysis.plan.limits.sends - this.ledger.sends + KEPT_DEAD_LETTERS;
  }

  get #sendRoom(): number {
    return this.#mostWanted - this.ledger.posted;
  }

  /** Keeps the next round's letters, and so many of this round's. */
  async #reserveMail(letters: number, kept: number): Promise<void> {
    if (letters <= this.#mail.capacity) return;
    const { stride } = this.#analysis.messages;
    await this.#bench.backend.whenLaunching?.();
    const sources = [this.letterAddress('this', 0), this.letterAddress('next', 0)];
    this.#replaceMail(Math.max(letters, kept, Math.min(2 * this.#mail.capacity, this.#mostWanted)));
    await this.#bench.order.run((queue) => {
      queue.copy(this.letterAddress('this', 0), sources[0], kept * stride);
      queue.copy(this.letterAddress('next', 0), sources[1], this.ledger.posted * stride);
    });
  }

  /** It has none in it. */
  #reserveEvents(letters: number): void {
    if (letters > this.#events.capacity) this.#replaceEvents(Math.max(letters, 2 * this.#events.capacity));
  }

  #replaceMail(letters: number): void {
    const old = this.#mail.memory;
    this.#mail = this.#allocateMail(letters);
    this.#outgrown.push(old);
  }

  #replaceEvents(letters: number): void {
    const old = this.#events.memory;
    this.#events = this.#allocateEvents(letters);
    old.free();
  }

  #allocateMail(letters: number): { memory: Memory; capacity: number } {
    const { stride } = this.#analysis.messages;
    const capacity = Math.max(letters, Math.ceil(FIRST_BYTES / stride));
    return { capacity, memory: this.#bench.backend.allocate((2 * capacity + 1) * stride) };
  }

  #allocateEvents(letters: number): { memory: Memory; capacity: number } {
    const { stride } = this.#analysis.events;
    const capacity = Math.max(letters, Math.ceil(FIRST_BYTES / stride));
    return { capacity, memory: this.#bench.backend.allocate(capacity * stride) };
  }
}
