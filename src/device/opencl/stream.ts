import type { Context } from './context.js';
import type { Handle, Library, Out, Status, Tail } from './library.js';
import { askBytes, check } from './status.js';

const EVENT_COMMAND_EXECUTION_STATUS = 0x11d3;
const PROFILING = { start: 0x1282, end: 0x1283 };
const MAX_PATTERN_BYTES = 16;

/** A place in a buffer. */
export interface Spot {
  readonly buffer: Handle;
  readonly offset: number;
}

/** One command. Its event is held only for as long as it has not been seen to end, and someone may ask about it. */
export interface Command {
  event: Handle | undefined;
  /** Whether anything refers to it but for its being the last. */
  isWatched: boolean;
  /** The host array that it uses, kept from the garbage collector. */
  readonly borrowed: Uint8Array | undefined;
  /** By the device's clock, once it has ended, if that was asked for. */
  times?: { startNs: bigint; endNs: bigint };
}

const answer = new Int32Array(1);
const answerBytes = new Uint8Array(answer.buffer);

/** An in-order command queue. Every method returns without waiting, and throws if the driver refuses. */
export class Stream {
  last: Command | undefined;
  /** Is given each command as it is issued. */
  onCommand: ((command: Command) => void) | undefined;
  readonly #context: Context;
  readonly #cl: Library;
  readonly #handle: Handle;
  /** The watched commands and the last, until they are seen to end. */
  readonly #running: Command[] = [];

  constructor(context: Context) {
    this.#context = context;
    this.#cl = context.cl;
    this.#handle = context.createQueue();
  }

  write({ buffer, offset }: Spot, source: Uint8Array): void {
    const call = (...tail: Tail) =>
      this.#cl.clEnqueueWriteBuffer(this.#handle, buffer, 0, offset, source.length, source, ...tail);
    this.#enqueue('copy to the device', call, source);
  }

  read(target: Uint8Array, { buffer, offset }: Spot): void {
    const call = (...tail: Tail) =>
      this.#cl.clEnqueueReadBuffer(this.#handle, buffer, 0, offset, target.length, target, ...tail);
    this.#enqueue('copy from the device', call, target);
  }

  copy(to: Spot, from: Spot, byteLength: number): void {
    this.#enqueue('copy memory', (...tail) =>
      this.#cl.clEnqueueCopyBuffer(this.#handle, from.buffer, to.buffer, from.offset, to.offset, byteLength, ...tail),
    );
  }

  /** Drivers fill one pattern at a time, so a long one is quicker. */
  fill({ buffer, offset }: Spot, byte: number, byteLength: number): void {
    const lowBits = offset | byteLength | MAX_PATTERN_BYTES;
    const pattern = new Uint8Array(lowBits & -lowBits).fill(byte);
    this.#enqueue('fill memory', (...tail) =>
      this.#cl.clEnqueueFillBuffer(this.#handle, buffer, pattern, pattern.length, offset, byteLength, ...tail),
    );
  }

  launch(kernel: Handle, groups: readonly number[], groupSize: readonly number[]): void {
    const workItems = groups.map((count, axis) => count * groupSize[axis]);
    this.#enqueue('launch a kernel', (...tail) =>
      this.#cl.clEnqueueNDRangeKernel(this.#handle, kernel, groups.length, 0, workItems, groupSize, ...tail),
    );
  }

  /** The last command, which from now on can be asked about and waited for. */
  watch(): Command | undefined {
    if (this.last) this.last.isWatched = true;
    return this.last;
  }

  waitFor(command: Command | undefined): void {
    const awaited = command?.event;
    if (awaited === undefined) return;
    this.#enqueue('order two queues', (_count, _waits, event) =>
      this.#cl.clEnqueueBarrierWithWaitList(this.#handle, 1, [awaited], event),
    );
  }

  /** Learns which commands have ended, and gives whether all have. It throws if one has failed. */
  poll(): boolean {
    let ended = 0;
    try {
      for (; ended < this.#running.length && this.#hasEnded(this.#running[ended]); ended++)
        this.#forget(this.#running[ended]);
    } finally {
      this.#running.splice(0, ended);
    }
    return this.#running.length === 0;
  }

  close(): void {
    for (const command of this.#running.splice(0)) this.#forget(command);
    this.#cl.clReleaseCommandQueue(this.#handle);
  }

  #enqueue(action: string, call: (...tail: Tail) => Status, borrowed?: Uint8Array): void {
    const event: Out = [0];
    check(action, call(0, 0, event));
    if (this.last?.event !== undefined && !this.last.isWatched) this.#forget(this.#running.pop()!);
    this.last = { event: event[0], isWatched: borrowed !== undefined, borrowed };
    this.#running.push(this.last);
    this.onCommand?.(this.last);
    // A driver may otherwise hold the command back for ever, and with it any other queue that waits for it.
    check(action, this.#cl.clFlush(this.#handle));
  }

  #hasEnded({ event, times }: Command): boolean {
    const cl = this.#cl;
    const status = cl.clGetEventInfo(event!, EVENT_COMMAND_EXECUTION_STATUS, 4, answerBytes, null) || answer[0];
    if (status < 0) throw this.#context.failureOfCommand(status);
    if (status === 0 && times) {
      const read = (query: number) => askBytes(cl.clGetEventProfilingInfo.bind(cl, event!, query)).readBigUInt64LE();
      Object.assign(times, { startNs: read(PROFILING.start), endNs: read(PROFILING.end) });
    }
    return status === 0;
  }

  #forget(command: Command): void {
    this.#cl.clReleaseEvent(command.event!);
    Object.assign(command, { event: undefined, borrowed: undefined });
  }
}
