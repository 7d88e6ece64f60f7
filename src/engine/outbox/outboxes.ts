import { GpuActorsError } from '../../base/errors.js';
import type { Memory } from '../../device/backend.js';
import type { Analysis } from '../analysis.js';
import { mostMessagesOf, ROUND_STATE_FIELDS, type RoundState } from '../code/delivery.js';
import { MAX_RECORDS } from '../code/outbox-buffer.js';
import { REPORT } from '../code/report.js';
import type { RowSource } from '../code/row-source.js';
import type { EventSink } from '../engine.js';
import type { EngineDevice } from '../engine-device.js';
import { Scratch, unlessOutOfMemory } from '../scratch.js';
import { STALL } from '../stall.js';
import { MAX_SLICE_BYTES, readEventColumns, reserveForColumns } from './event-columns.js';
import { OutboxBuffer } from './outbox-buffer.js';

const FIRST_BYTES = 32 << 10;
/** An event buffer that fills grows to about this size, so that it is not flushed many times in a batch. */
const ROOMY_BYTES = 256 << 10;
const MAX_BATCH_EVENT_BYTES = 2 ** 30;
/** The fewest events for which transposing on the device is worth its launches. It is an estimate. */
const MANY_EVENTS = 2048;

/** Stands in until `open` has allocated the real buffers. */
const NO_BUFFER = { capacity: 0, memory: { address: 0, byteLength: 0, free() {} } as Memory };

const emptyState = (): RoundState => Object.fromEntries(ROUND_STATE_FIELDS.map((name) => [name, 0])) as never;

/** The device memory through which a batch's sent messages and events pass. */
export class Outboxes {
  /** The host's copy of the round state, which is the current one from `readState` until `writeState`. */
  state = emptyState();
  stateAddress = 0;
  readonly #analysis: Analysis;
  readonly #device: EngineDevice;
  readonly #sink: EventSink;
  readonly #sendBuffer: OutboxBuffer;
  readonly #eventBuffer: OutboxBuffer;
  readonly #columnScratch: Scratch;
  readonly #stateMemory: Scratch;
  #messages = NO_BUFFER;
  #events = NO_BUFFER;
  /** Message buffers that have been replaced by larger ones, but from which a round may still be reading. */
  #outgrown: Memory[] = [];
  #eventBytes = 0;

  constructor(analysis: Analysis, device: EngineDevice, sink: EventSink) {
    this.#analysis = analysis;
    this.#device = device;
    this.#sink = sink;
    this.#stateMemory = new Scratch(device.backend);
    this.#columnScratch = new Scratch(device.backend);
    this.#sendBuffer = new OutboxBuffer(device, analysis.messages.stride);
    this.#eventBuffer = new OutboxBuffer(device, analysis.events.stride);
  }

  async open(): Promise<this> {
    this.stateAddress = await this.#stateMemory.reserve(4 * ROUND_STATE_FIELDS.length);
    await this.#resetBuffers();
    return this;
  }

  /** The `RoundBuffers` that kernels take. It is stale after any call that can allocate. */
  argument(): object {
    return {
      roundState: this.stateAddress,
      messages: this.#messages.memory.address,
      messageCapacity: this.#messages.capacity,
      events: this.eventsAddress,
      eventCapacity: this.#events.capacity,
    };
  }

  get eventsAddress(): number {
    return this.#events.memory.address;
  }

  /** The address of a message of this round, or of the next. */
  messageAddress(round: 'this' | 'next', position: number): number {
    const side = round === 'this' ? this.state.side : 1 - this.state.side;
    return this.#messages.memory.address + (side * this.#messages.capacity + position) * this.#analysis.messages.stride;
  }

  async readState(): Promise<void> {
    const words = await this.#device.readWords(this.stateAddress, ROUND_STATE_FIELDS.length);
    ROUND_STATE_FIELDS.forEach((name, i) => (this.state[name] = words[i]));
  }

  writeState(): Promise<void> {
    const words = Uint32Array.from(ROUND_STATE_FIELDS, (name) => this.state[name]);
    return this.#device.write(this.stateAddress, words);
  }

  /** Makes room for a turn that stalled on full round buffers, by growing them or by flushing the events. */
  async makeRoom(stall: number): Promise<void> {
    if (stall === STALL.messagesFull) {
      await this.#reserveMessages(this.#messages.capacity + 1, this.state.count);
      this.endRound();
    } else if (this.state.events > 0) {
      await this.flushEvents();
      if (this.#events.memory.byteLength < ROOMY_BYTES)
        await unlessOutOfMemory(this.#reserveEvents(4 * this.#events.capacity));
    } else {
      await this.#reserveEvents(this.#events.capacity + 1);
    }
  }

  async flushEvents(): Promise<void> {
    const [format, count] = [this.#analysis.events, this.state.events];
    const bytes = count * format.stride;
    this.state.events = 0;
    if (bytes === 0 || !this.#sink.listening) return;
    this.#eventBytes += bytes;
    if (this.#eventBytes > MAX_BATCH_EVENT_BYTES) {
      throw new GpuActorsError('LIMIT_EXCEEDED', 'One batch made over a gibibyte of events. Make smaller calls.');
    }
    const wanted = this.#sink.wantedAsColumns;
    const most = Math.min(count, Math.ceil(MAX_SLICE_BYTES / format.stride));
    if (!wanted || count < MANY_EVENTS || !(await reserveForColumns(this.#columnScratch, format, most)))
      return this.#sink.events(format, await this.#device.read(this.eventsAddress, bytes));
    for (const recordType of format.recordTypes.filter((each) => wanted.has(each))) {
      for (let first = 0; first < count; first += most) {
        const records = this.eventsAddress + first * format.stride;
        const slice = { format, records, count: Math.min(most, count - first) };
        const arrays = await readEventColumns(this.#device, this.#columnScratch, slice, recordType);
        if (arrays[0].length > 0) this.#sink.eventColumns(recordType, arrays);
      }
    }
  }

  /** The outbox buffers that a kernel takes for a chunk of rows. */
  async buffersFor({ sends, emits }: RowSource, rows: number): Promise<object> {
    return {
      sendBuffer: sends && (await this.#sendBuffer.argument(rows, this.#sendRoom)),
      eventBuffer: emits && (await this.#eventBuffer.argument(rows, this.#sink.listening ? MAX_RECORDS : 0)),
    };
  }

  /** Grows the outbox buffers that a chunk filled, and resets its report so that it can run again. */
  async growBuffers(report: Uint32Array): Promise<void> {
    report[REPORT.bufferFull] = 0;
    for (const word of [REPORT.sends, REPORT.events]) {
      const buffer = word === REPORT.sends ? this.#sendBuffer : this.#eventBuffer;
      const isFull = report[word] > buffer.capacity;
      report[word] = Math.min(report[word], buffer.capacity);
      if (report[word] > 0) await buffer.dropUncommitted(report[word]);
      if (isFull) await buffer.grow();
    }
  }

  /** Empties the outbox buffers after a chunk: messages go into the next round, and events to the sink. */
  async collect(rows: number, report: Uint32Array): Promise<void> {
    const { state } = this;
    const [sends, events] = [report[REPORT.sends], report[REPORT.events]];
    state.dropped += report[REPORT.dropped];
    if (sends > 0) {
      const room = this.#sendRoom;
      await this.#reserveMessages(state.posted + Math.min(sends, room), 0);
      const sent = await this.#sendBuffer.deliver(rows, sends, room, this.messageAddress('next', state.posted));
      state.posted += Math.min(sent, room);
      state.dropped += Math.max(0, sent - room);
    }
    if (events > 0) {
      await this.#reserveEvents(events);
      state.events = await this.#eventBuffer.deliver(rows, events, MAX_RECORDS, this.eventsAddress);
      await this.flushEvents();
    }
  }

  /** Makes room for a batch's first messages. If the device has none, it cuts them into pieces that always fit. */
  async piecesOf(records: Uint8Array): Promise<Uint8Array[]> {
    const { stride } = this.#analysis.messages;
    await unlessOutOfMemory(this.#reserveMessages(records.length / stride, 0));
    if (records.length <= this.#messages.capacity * stride) return [records];
    const bytes = Math.ceil(FIRST_BYTES / stride) * stride;
    return Array.from({ length: Math.ceil(records.length / bytes) }, (_, i) =>
      records.subarray(i * bytes, (i + 1) * bytes),
    );
  }

  /** Adds messages from the host to the next round. */
  async accept(records: Uint8Array): Promise<void> {
    const count = records.length / this.#analysis.messages.stride;
    await this.#reserveMessages(this.state.posted + count, 0);
    await this.#device.write(this.messageAddress('next', this.state.posted), records);
    this.state.posted += count;
  }

  /** Adds a finished batch's rounds and sends to the counters. */
  countUsage(rounds: number, sends: number): void {
    const { counters } = this.#device.telemetry;
    if (!counters) return;
    counters.rounds += rounds;
    counters.sends += sends;
  }

  endRound(): void {
    for (const memory of this.#outgrown.splice(0)) memory.free();
  }

  beginBatch(): void {
    this.state = emptyState();
    this.#eventBytes = 0;
  }

  /** Resets the round state. After a batch that was cut short it also drops leftover records, and frees their memory. */
  async endBatch(cutShort: boolean): Promise<void> {
    this.state = emptyState();
    if (cutShort) this.#freeBuffers();
    await this.writeState();
    if (cutShort) await this.#resetBuffers();
  }

  close(): void {
    this.#freeBuffers();
    this.#stateMemory.close();
    for (const { memory } of [this.#messages, this.#events]) memory.free();
  }

  /** Goes back to the first sizes. Each old buffer is freed last, so that the next batch has one even if memory is short. */
  async #resetBuffers(): Promise<void> {
    await this.#replaceEvents(0);
    await this.#replaceMessages(0);
    this.endRound();
  }

  #freeBuffers(): void {
    this.endRound();
    for (const each of [this.#sendBuffer, this.#eventBuffer, this.#columnScratch]) each.close();
  }

  get #mostWanted(): number {
    return Math.min(MAX_RECORDS, mostMessagesOf(this.#analysis) - this.state.sends);
  }

  get #sendRoom(): number {
    return this.#mostWanted - this.state.posted;
  }

  /** Grows the message buffer. It keeps the next round's messages, and the first `kept` of this round's. */
  async #reserveMessages(records: number, kept: number): Promise<void> {
    if (records <= this.#messages.capacity) return;
    const { stride } = this.#analysis.messages;
    const sources = [this.messageAddress('this', 0), this.messageAddress('next', 0)];
    await this.#replaceMessages(Math.max(records, kept, Math.min(2 * this.#messages.capacity, this.#mostWanted)));
    await this.#device.order.run((queue) => {
      queue.copy(this.messageAddress('this', 0), sources[0], kept * stride);
      queue.copy(this.messageAddress('next', 0), sources[1], this.state.posted * stride);
    });
  }

  /** Grows the event buffer, which has to be empty. */
  async #reserveEvents(records: number): Promise<void> {
    if (records > this.#events.capacity) await this.#replaceEvents(Math.max(records, 2 * this.#events.capacity));
  }

  async #replaceMessages(records: number): Promise<void> {
    const [old, { stride }] = [this.#messages.memory, this.#analysis.messages];
    const capacity = Math.max(records, Math.ceil(FIRST_BYTES / stride));
    this.#messages = { capacity, memory: await this.#device.allocate((2 * capacity + 1) * stride) };
    this.#outgrown.push(old);
  }

  async #replaceEvents(records: number): Promise<void> {
    const [old, { stride }] = [this.#events.memory, this.#analysis.events];
    const capacity = Math.max(records, Math.ceil(FIRST_BYTES / stride));
    this.#events = { capacity, memory: await this.#device.allocate(capacity * stride) };
    old.free();
  }
}
