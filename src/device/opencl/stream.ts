import type { GpuActorsError } from '../../base/errors.js';
import type { Handle, Out, Status } from '../c-library.js';
import type { Library } from './library.js';
import { askBytes } from './status.js';

const EVENT_COMMAND_EXECUTION_STATUS = 0x11d3;
const PROFILING = { start: 0x1282, end: 0x1283 };
const MAP_WRITE_INVALIDATE_REGION = 4;
const MAX_PATTERN_BYTES = 16;

/** An offset in a buffer. */
export interface BufferOffset {
  readonly buffer: Handle;
  readonly offset: number;
  /** Absent for a buffer that only one stream ever uses. */
  readonly hazards?: Hazards;
}

/** One command's use of a buffer. */
export type Use = readonly [buffer: Pick<BufferOffset, 'hazards'>, isWrite: boolean];

/** One command. Its event is held until it has been seen to end. */
export interface Command {
  readonly stream: Stream;
  /** Its position in its stream. */
  readonly number: number;
  event: Handle | undefined;
  /** The host array that it uses, kept from the garbage collector. */
  borrowed: Uint8Array | undefined;
  /** Its start and end by the device's clock, filled in once it has ended if this is set. */
  times?: { startNs: bigint; endNs: bigint };
}

/**
 * The latest commands that use one buffer. OpenCL leaves it undefined what happens when one queue changes a buffer while
 * another uses any part of it, so a command has to wait for those that it conflicts with.
 */
export class Hazards {
  #writer: Command | undefined;
  /** Each stream's last read since that write. */
  readonly #readers = new Map<Stream, Command>();

  conflictsWith(isWrite: boolean): (Command | undefined)[] {
    return isWrite ? [this.#writer, ...this.#readers.values()] : [this.#writer];
  }

  record(command: Command, isWrite: boolean): void {
    if (!isWrite) return void this.#readers.set(command.stream, command);
    this.#writer = command;
    this.#readers.clear();
  }
}

/** The part of a context that a stream uses. */
interface StreamContext {
  readonly cl: Library;
  createQueue(): Handle;
  checkEnqueued(action: string, status: Status): void;
  failureOfCommand(status: Status): GpuActorsError;
}

/** An enqueue call, but for its last three arguments: no events to wait for, and a place for the command's own. */
type Enqueue = (count: 0, waits: 0, event: Out) => Status;

const answer = new Int32Array(1);
const answerBytes = new Uint8Array(answer.buffer);

/**
 * An in-order command queue, whose commands wait for those of other streams that they conflict with. No method waits
 * for the device, and each throws if the driver refuses.
 */
export class Stream {
  last: Command | undefined;
  /** Called with each copy, fill and launch as it is issued. */
  onCommand: ((command: Command) => void) | undefined;
  readonly #context: StreamContext;
  readonly #cl: Library;
  readonly #handle: Handle;
  /** The commands that have not been seen to end. */
  readonly #running: Command[] = [];
  /** By stream, the number of the last of its commands that this one waits for. */
  readonly #awaited = new WeakMap<Stream, number>();
  /** The last launch, or wait for another stream: those may take any time. */
  #lastSlow: Command | undefined;
  #issued = 0;

  constructor(context: StreamContext) {
    this.#context = context;
    this.#cl = context.cl;
    this.#handle = context.createQueue();
  }

  write(to: BufferOffset, source: Uint8Array): void {
    const call: Enqueue = (...tail) =>
      this.#cl.clEnqueueWriteBuffer(this.#handle, to.buffer, 0, to.offset, source.length, source, ...tail);
    this.#issue('copy to the device', call, [[to, true]], source);
  }

  read(target: Uint8Array, from: BufferOffset): void {
    const call: Enqueue = (...tail) =>
      this.#cl.clEnqueueReadBuffer(this.#handle, from.buffer, 0, from.offset, target.length, target, ...tail);
    this.#issue('copy from the device', call, [[from, false]], target);
  }

  copy(to: BufferOffset, from: BufferOffset, byteLength: number): void {
    const call: Enqueue = (...tail) =>
      this.#cl.clEnqueueCopyBuffer(this.#handle, from.buffer, to.buffer, from.offset, to.offset, byteLength, ...tail);
    this.#issue('copy memory', call, [
      [from, false],
      [to, true],
    ]);
  }

  /** Fills with the longest pattern that the alignment allows, since drivers write one pattern at a time. */
  fill(to: BufferOffset, byte: number, byteLength: number): void {
    const lowBits = to.offset | byteLength | MAX_PATTERN_BYTES;
    const pattern = new Uint8Array(lowBits & -lowBits).fill(byte);
    const call: Enqueue = (...tail) =>
      this.#cl.clEnqueueFillBuffer(this.#handle, to.buffer, pattern, pattern.length, to.offset, byteLength, ...tail);
    this.#issue('fill memory', call, [[to, true]]);
  }

  launch(kernel: Handle, groups: readonly number[], groupSize: readonly number[], uses: readonly Use[]): void {
    const workItems = groups.map((count, axis) => count * groupSize[axis]);
    const call: Enqueue = (...tail) =>
      this.#cl.clEnqueueNDRangeKernel(this.#handle, kernel, groups.length, 0, workItems, groupSize, ...tail);
    this.#issue('launch a kernel', call, uses);
    this.#lastSlow = this.last;
  }

  /** Maps a whole buffer, and gives its host address, which may be used once the command has ended. */
  map(buffer: Handle, byteLength: number): number {
    // The contents are discarded, so the driver has nothing to copy.
    const [flags, status] = [MAP_WRITE_INVALIDATE_REGION, [0] as Out];
    let address = 0;
    this.#enqueue(`pin ${byteLength} bytes of host memory`, (...tail) => {
      address = this.#cl.clEnqueueMapBuffer(this.#handle, buffer, 0, flags, 0, byteLength, ...tail, status);
      return status[0];
    });
    return address;
  }

  /** Unmaps a buffer. `owned` is its memory if the garbage collector owns that, and is kept until the command ends. */
  unmap(buffer: Handle, address: number, owned?: Uint8Array): void {
    const call: Enqueue = (...tail) => this.#cl.clEnqueueUnmapMemObject(this.#handle, buffer, address, ...tail);
    this.#enqueue('unpin host memory', call, owned);
  }

  waitFor(command: Command | undefined): void {
    if (command?.event === undefined || command.stream === this) return;
    const { stream, number, event } = command;
    if (number <= (this.#awaited.get(stream) ?? 0)) return;
    this.#lastSlow = this.#enqueue('order two queues', (_count, _waits, own) =>
      this.#cl.clEnqueueBarrierWithWaitList(this.#handle, 1, [event], own),
    );
    this.#awaited.set(stream, number);
  }

  /** Whether a command that made this use of a buffer now would have to wait for a kernel or for another stream. */
  wouldWait(use: Use): boolean {
    this.#waitForConflicts(use);
    this.poll();
    return this.#lastSlow?.event !== undefined;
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

  #waitForConflicts([{ hazards }, isWrite]: Use): void {
    for (const command of hazards?.conflictsWith(isWrite) ?? []) this.waitFor(command);
  }

  #issue(action: string, call: Enqueue, uses: readonly Use[], borrowed?: Uint8Array): void {
    for (const use of uses) this.#waitForConflicts(use);
    const command = this.#enqueue(action, call, borrowed);
    for (const [{ hazards }, isWrite] of uses) hazards?.record(command, isWrite);
    this.onCommand?.(command);
  }

  #enqueue(action: string, call: Enqueue, borrowed?: Uint8Array): Command {
    const event: Out = [0];
    this.#context.checkEnqueued(action, call(0, 0, event));
    this.last = { stream: this, number: ++this.#issued, event: event[0], borrowed };
    this.#running.push(this.last);
    // A driver may otherwise hold the command back for ever, and with it any other queue that waits for it.
    this.#context.checkEnqueued(action, this.#cl.clFlush(this.#handle));
    return this.last;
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
    command.event = command.borrowed = undefined;
  }
}
