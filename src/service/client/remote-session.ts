import { expiryError } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { LEVELS } from '../../compiler/line-format.js';
import type { HealthCheck } from '../../telemetry/health.js';
import { activeTraceparent } from '../../telemetry/trace-context.js';
import { MAX_JSON_BYTES, type Fields, type Greeting } from '../protocol/definitions.js';
import { encodeFrame } from '../protocol/encode.js';
import type { Outgoing } from '../protocol/frames.js';
import { CancelWindow } from './cancel-window.js';
import { Channel } from './channel.js';
import type { OpenSocket } from './dial.js';

const MAX_REQUESTS = 2 ** 20;
/** A service that has been silent this long is reported, well before its connection is dropped. */
const SILENCE_MS = 4000;

const deviceClosed = (): GpuActorsError =>
  new GpuActorsError('USE_AFTER_RELEASE', 'This device has been closed. Open another.');

export interface Request<T> {
  /** What errors call it. */
  readonly label: string;
  /** What is sent. With a promise, the request keeps its place in the order until its fields are known. */
  readonly fields: Fields | Promise<Fields>;
  /** The host memory that its reply is written to. A later request that sends from there waits for that reply. */
  readonly fills?: readonly ArrayBufferLike[];
  /** The trace that it belongs to, if that is not the calling code's. */
  readonly traceparent?: string;
  /** Whether it waits while a slow reader of events holds the session. */
  readonly canBeHeld?: boolean;
  /** Whether it may be cancelled, in which case the cancellation must not be stuck behind later requests. */
  readonly isCancellable?: boolean;
  onSent?(): void;
  /** Called if the session is closed while it is pending, to reject its callers with errors of their own. */
  onClose?(): void;
  onPiece?(piece: unknown): void;
  /** Makes the result from the reply. It runs before any request that waited for this one is sent. */
  finish?(value: never): T;
}

/** A request, from when it is made until it is answered. */
export interface PendingRequest<T = unknown> {
  readonly id: number;
  readonly request: Request<T>;
  result: Promise<T>;
  isSent: boolean;
  /** Set while it is ready to be sent. */
  frame?: Outgoing;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** Gets the values of one feed, which the service sends unasked. */
export interface Listener {
  receive(value: never): void;
  /** There will be no more. With an error, some may have been missed. */
  end(error: GpuActorsError | undefined): void;
}

/** The client's side of a session. It sends requests in order without waiting, and matches replies to them. */
export class RemoteSession extends Lifecycle {
  /** The service's URL, as errors show it. */
  readonly name: string;
  readonly greeting: Greeting;
  /** By the number of each feed. */
  readonly listeners = new Map<unknown, Listener>();
  readonly #channel: Channel;
  readonly #pending = new Map<unknown, PendingRequest>();
  /** The pending requests that have not been sent, in order. */
  readonly #unsent = new Set<PendingRequest>();
  /** How many requests that have been sent will write to each buffer. */
  readonly #filling = new Map<ArrayBufferLike, number>();
  readonly #window = new CancelWindow();
  /** The slow readers that hold requests back, each with its reason. */
  #holders: Map<object, string> | undefined = new Map();
  /** Releases to send again once the connection is back. */
  readonly #lostReleases: Fields[] = [];
  /** Keeps the process alive while a request is pending. It never does anything else. */
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();
  #nextNumber = 1;
  /** Whether the service is told when requests are held, since it has timers to hold too. */
  hasTimers = false;

  constructor(socket: OpenSocket) {
    super();
    this.name = socket.address.name;
    this.greeting = socket.greeting;
    this.#channel = new Channel(socket, {
      onHead: (head) => this.#receive(head),
      onLost: () => {
        this.#rejectAll((pending) => this.#lostError(pending));
        const missed = `The connection to ${this.name} was lost, and perhaps some of this feed. Subscribe again.`;
        for (const listener of this.listeners.values()) listener.end(new GpuActorsError('CONNECTION_LOST', missed));
      },
      onRestored: () => {
        for (const fields of this.#lostReleases.splice(0)) this.release(fields);
        this.#flush();
      },
      onClosed: (error) => {
        clearInterval(this.#keepAlive);
        const isOwnDoing = error.code === 'USE_AFTER_RELEASE';
        this.#rejectAll(isOwnDoing ? stoppedError : () => error);
        for (const listener of this.listeners.values()) listener.end(isOwnDoing ? undefined : error);
      },
    });
    // Closing rejects every request. Unless `stop` came first, the service keeps the session for its grace period.
    this.defer(() => this.#channel.close(deviceClosed()));
  }

  /** Starts watching the connection, and gives the function that says what is wrong with it. */
  healthCheck(): HealthCheck {
    const channel = this.#channel;
    const silentMs = channel.watchSilence();
    return () => {
      if (channel.closedWith) return `The device is lost. ${channel.closedWith.message}`;
      if (!channel.isConnected) return `The device is lost: the connection to ${this.name} is down. Reconnecting.`;
      return silentMs() >= SILENCE_MS ? `The device at ${this.name} does not answer.` : undefined;
    };
  }

  requireOpen(): void {
    if (!this.isRunning) throw deviceClosed();
  }

  /** A number for a handle or a feed, which nothing else in this session has. */
  newNumber(): number {
    return this.#nextNumber++;
  }

  /** Gives a request its place in the order. It throws if the request cannot be made. */
  start<T>(request: Request<T>): PendingRequest<T> {
    if (this.#channel.closedWith) throw this.#channel.closedWith;
    if (this.#pending.size >= MAX_REQUESTS)
      throw new GpuActorsError(
        'OVERLOADED',
        `${this.name} has ${MAX_REQUESTS} calls waiting already. Await some first.`,
      );
    const { fields, traceparent = activeTraceparent() } = request;
    const pending = { id: this.#nextNumber++, request, isSent: false } as PendingRequest<T>;
    if (!(fields instanceof Promise)) pending.frame = frameOf(pending, fields, traceparent);
    pending.result = new Promise<T>((resolve, reject) => Object.assign(pending, { resolve, reject }));
    if (this.#pending.size === 0) this.#keepAlive.ref();
    this.#pending.set(pending.id, pending);
    this.#unsent.add(pending);
    if (fields instanceof Promise) {
      const prepared = fields.then((known) => void (pending.frame = frameOf(pending, known, traceparent)));
      void prepared.catch((error) => this.cancel(pending, error)).then(() => this.#flush());
    }
    this.#flush();
    return pending;
  }

  async call<T>(request: Request<T>): Promise<T> {
    return this.start(request).result;
  }

  /** Rejects a request that has not been sent. If it has been, the service is asked to drop or abort it. */
  cancel(pending: PendingRequest, error: unknown): void {
    if (!this.#pending.has(pending.id)) return;
    if (pending.isSent) return this.#channel.send(encodeFrame({ id: pending.id, op: 'cancel' }));
    this.#forget(pending);
    pending.reject(error);
    this.#flush();
  }

  /** Sends a request that frees something, now or once the connection is back. Ending the session frees everything. */
  release(fields: Fields): void {
    if (!this.isRunning) return;
    this.call({ label: 'A release', fields }).catch(({ code }: GpuActorsError) => {
      if (code === 'CONNECTION_LOST') this.#lostReleases.push(fields);
    });
  }

  /** A sentence on why requests are held back, while they are. */
  get holdReason(): string | undefined {
    return this.#holders?.values().next().value;
  }

  /** Holds requests back for a slow reader of events. With no reason, that reader lets go. */
  hold(holder: object, reason: string | undefined): void {
    const wasHeld = Boolean(this.#holders?.size);
    if (reason) this.#holders?.set(holder, reason);
    else this.#holders?.delete(holder);
    if (wasHeld !== Boolean(this.#holders?.size)) this.#onHoldChange(!wasHeld);
  }

  /** Ignores slow readers from now on, since one may itself be waiting for the silo to stop. */
  stopHolding(): void {
    const wasHeld = Boolean(this.#holders?.size);
    this.#holders = undefined;
    if (wasHeld) this.#onHoldChange(false);
  }

  #onHoldChange(isHeld: boolean): void {
    if (this.hasTimers && this.#channel.isConnected)
      this.#channel.send(encodeFrame({ id: this.newNumber(), op: 'hold', isHeld }));
    this.#flush();
  }

  /** Lets the requests so far finish, and has the service free everything. It never rejects. */
  override stop(): Promise<void> {
    return super.stop(() => this.call({ label: 'close()', fields: { op: 'close' } }).catch(() => {}));
  }

  /** Sends requests in order, up to the first that has to wait. */
  #flush(): void {
    for (const pending of this.#unsent) {
      const { frame, request } = pending;
      if (!frame || !this.#channel.isConnected || (request.canBeHeld && this.#holders?.size)) return;
      if (this.#filling.size > 0 && frame.parts.some(({ buffer }) => this.#filling.has(buffer))) return;
      if (!this.#window.hasRoomFor(frame)) return;
      this.#window.onSent(pending, frame, request.isCancellable);
      this.#unsent.delete(pending);
      pending.isSent = true;
      pending.frame = undefined;
      for (const buffer of request.fills ?? []) this.#filling.set(buffer, (this.#filling.get(buffer) ?? 0) + 1);
      this.#channel.send(frame);
      request.onSent?.();
    }
  }

  #receive({ id, feed, value, piece, error, level, line }: Fields): void {
    if (typeof line === 'string') return console[LEVELS.find((each) => each === level) ?? 'log'](line);
    if (feed !== undefined) return this.listeners.get(feed)?.receive(value as never);
    const pending = this.#pending.get(id);
    if (!pending) return;
    const { label, onPiece, finish } = pending.request;
    try {
      if (piece !== undefined) return onPiece?.(piece);
      if (error) pending.reject(error);
      else pending.resolve(finish ? finish(value as never) : value);
    } catch (cause) {
      const message = `The reply to ${label} cannot be stored (${String(cause)}). Keep its arrays intact.`;
      pending.reject(cause instanceof GpuActorsError ? cause : new GpuActorsError('DEVICE_ERROR', message, { cause }));
    }
    this.#forget(pending);
    this.#flush();
  }

  #forget(pending: PendingRequest): void {
    this.#pending.delete(pending.id);
    this.#window.onSettled(pending);
    this.#unsent.delete(pending);
    if (this.#pending.size === 0) this.#keepAlive.unref();
    for (const buffer of (pending.isSent && pending.request.fills) || []) {
      const left = this.#filling.get(buffer)! - 1;
      if (left > 0) this.#filling.set(buffer, left);
      else this.#filling.delete(buffer);
    }
  }

  #rejectAll(errorOf: (pending: PendingRequest) => GpuActorsError): void {
    for (const pending of this.#pending.values()) {
      this.#forget(pending);
      pending.reject(errorOf(pending));
    }
  }

  #lostError({ request: { label }, isSent }: PendingRequest): GpuActorsError {
    const outcome = isSent ? 'so it may or may not have taken effect' : 'before it was sent, so it changed nothing';
    const message = `${label} lost its connection to ${this.name}, ${outcome}. What the service holds is kept for a while: call again.`;
    return new GpuActorsError('CONNECTION_LOST', message);
  }
}

function stoppedError({ request, isSent }: PendingRequest): GpuActorsError {
  request.onClose?.();
  return expiryError(request.label, 'stopped', isSent);
}

function frameOf({ id, request }: PendingRequest, fields: Fields, traceparent: string | undefined): Outgoing {
  const frame = encodeFrame(traceparent ? { id, ...fields, traceparent } : { id, ...fields });
  if (frame.text.length < MAX_JSON_BYTES / 3 || Buffer.byteLength(frame.text) <= MAX_JSON_BYTES) return frame;
  const message = `${request.label} has over ${MAX_JSON_BYTES} bytes outside typed arrays. Put its data in some.`;
  throw new GpuActorsError('LIMIT_EXCEEDED', message);
}
