import type { Handle } from '../c-library.js';
import type { Api } from './api.js';
import { EVENT_DEFAULT, EVENT_DISABLE_TIMING, STREAM_NON_BLOCKING, type Driver, type DriverThread } from './driver.js';

/** The driver blocks its caller once a stream has about a thousand entries. Two such batches stay below that. */
const BATCH_ENTRIES = 128;

/** A point in a stream. Once it is reached, its event may serve another. */
export interface Checkpoint {
  readonly event: Handle;
  reached: boolean;
  onReached?(): void;
}

/** A CUDA stream, with the events that tell how far it has come. */
export class Stream {
  readonly handle: Handle;
  /** How much work its user has added to the present batch: see `hasRoom`. */
  entries = 0;
  private lastBatch: Checkpoint | undefined;
  private readonly api: Api;
  private readonly context: Handle;
  private readonly ahead: Checkpoint[] = [];
  private readonly spareEvents: Handle[] = [];
  /** The events for timing, which cost more and so are kept apart. */
  private readonly clocks = new Set<Handle>();
  private readonly spareClocks: Handle[] = [];

  constructor(api: Api, context: Handle) {
    this.api = api;
    this.context = context;
    this.handle = api.get('create a stream', (out) => this.enter().cuStreamCreate(out, STREAM_NON_BLOCKING));
  }

  toDevice(address: number, hostSource: number, byteLength: number): void {
    const status = this.enter().cuMemcpyHtoDAsync_v2(address, hostSource, byteLength, this.handle);
    this.api.check('copy to the device', status);
  }

  toHost(hostTarget: number, address: number, byteLength: number): void {
    const status = this.enter().cuMemcpyDtoHAsync_v2(hostTarget, address, byteLength, this.handle);
    this.api.check('copy from the device', status);
  }

  /** Copies between device addresses, of which at most one may be pinned host memory. */
  copy(target: number, source: number, byteLength: number): void {
    this.api.check('copy memory', this.enter().cuMemcpyAsync(target, source, byteLength, this.handle));
  }

  fill(address: number, byte: number, byteLength: number): void {
    this.api.check('fill memory', this.enter().cuMemsetD8Async(address, byte, byteLength, this.handle));
  }

  record(): Checkpoint {
    if (this.spareEvents.length === 0) this.passCheckpoints();
    const checkpoint = { event: this.spareEvents.pop() ?? this.createEvent(EVENT_DISABLE_TIMING), reached: false };
    this.ahead.push(checkpoint);
    this.api.check('record an event', this.enter().cuEventRecord(checkpoint.event, this.handle));
    return checkpoint;
  }

  /** Records an event that holds the device's time at this point. */
  readClock(): Handle {
    const event = this.spareClocks.pop() ?? this.createEvent(EVENT_DEFAULT);
    this.clocks.add(event);
    this.api.check('record an event', this.enter().cuEventRecord(event, this.handle));
    return event;
  }

  /** Reports the milliseconds from `start` to this point, when a later checkpoint is passed at the latest. */
  timeSince(start: Handle, report: (milliseconds: number) => void): void {
    const end = this.readClock();
    this.record().onReached = () => {
      report(this.api.get('time queued work', (out) => this.enter().cuEventElapsedTime(out, start, end)));
      this.spareClocks.push(start, end);
    };
  }

  waitFor(checkpoint: Checkpoint): void {
    if (checkpoint.reached) return;
    this.api.check('order two streams', this.enter().cuStreamWaitEvent(this.handle, checkpoint.event, 0));
  }

  /** Notes the checkpoints that the device has reached, and tells whether there were any. */
  passCheckpoints(): boolean {
    const before = this.ahead.length;
    while (this.ahead.length > 0 && this.api.isDone(this.enter().cuEventQuery(this.ahead[0].event))) {
      this.passOne().onReached?.();
    }
    return this.ahead.length < before;
  }

  isIdle(): boolean {
    if (!this.api.isDone(this.enter().cuStreamQuery(this.handle))) return false;
    this.entries = 0;
    return true;
  }

  /** Whether it has work left. A failed stream has none, and its user learns of the failure from its own calls. */
  isBusy(): boolean {
    return orElse(false, () => !this.isIdle());
  }

  /** Whether more work can be added without blocking, which it can while at most one full batch has yet to run. */
  hasRoom(): boolean {
    if (this.entries < BATCH_ENTRIES) return true;
    this.passCheckpoints();
    if (this.lastBatch?.reached === false) return false;
    this.lastBatch = this.record();
    this.entries = 0;
    return true;
  }

  /** Gives a function that tells whether the work added so far has run, or nothing if it has. Neither throws. */
  watchIssued(): (() => boolean) | undefined {
    const checkpoint = this.isBusy() ? orElse(undefined, () => this.record()) : undefined;
    return checkpoint && (() => checkpoint.reached || orElse(true, () => (this.passCheckpoints(), checkpoint.reached)));
  }

  /** Destroys the stream and its events on `thread` if it is given. Failures are ignored, since nothing can be done about them. */
  destroy(thread?: DriverThread): unknown {
    while (this.ahead.length > 0) this.passOne();
    const driver = thread ?? orElse(undefined, () => this.enter());
    const events = [...this.spareEvents, ...this.clocks].map((event) => driver?.cuEventDestroy_v2(event));
    return Promise.allSettled([...events, driver?.cuStreamDestroy_v2(this.handle)]);
  }

  private createEvent(flags: number): Handle {
    return this.api.get('create an event', (out) => this.enter().cuEventCreate(out, flags));
  }

  private passOne(): Checkpoint {
    const checkpoint = this.ahead.shift()!;
    checkpoint.reached = true;
    this.spareEvents.push(checkpoint.event);
    return checkpoint;
  }

  private enter(): Driver {
    return this.api.enter(this.context);
  }
}

function orElse<T>(onFailure: T, call: () => T): T {
  try {
    return call();
  } catch {
    return onFailure;
  }
}
