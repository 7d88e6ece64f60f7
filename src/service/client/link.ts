import { GpuActorsError } from '../../base/errors.js';
import { encodeFrame } from '../protocol/encode.js';
import type { Outgoing } from '../protocol/frames.js';
import { MAX_JSON_BYTES, type Fields, type Greeting } from '../protocol/terms.js';
import { CancelWindow } from './cancel-window.js';
import { Channel } from './channel.js';
import { dial, type Address, type Line } from './dial.js';
import { activeTraceparent } from './traceparent.js';

const MAX_CALLS = 2 ** 20;

export interface Request<T> {
  /** What errors call it. */
  readonly label: string;
  /** With a promise, it keeps its place in the order until its fields are known. */
  readonly fields: Fields | Promise<Fields>;
  /** The host memory that its reply is put in. A later request that sends from there waits for it. */
  readonly fills?: readonly ArrayBufferLike[];
  /** The trace that it belongs to, if that is not the one that the code which starts it is in. */
  readonly traceparent?: string;
  /** It waits while the link is held. */
  readonly yields?: boolean;
  /** It may be cancelled, which must not be stuck behind later requests. */
  readonly isCancellable?: boolean;
  onSent?(): void;
  onPiece?(piece: unknown): void;
  /** Makes the result from the reply, before anything that waited for it is sent. */
  finish?(value: never): T;
}

export interface Call<T = unknown> {
  readonly id: number;
  readonly request: Request<T>;
  readonly result: Promise<T>;
  isSent: boolean;
  frame?: Outgoing;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** Gets the messages that answer no request. */
export interface Listener {
  receive(value: unknown): void;
  /** There will be no more, and some may have been missed. */
  cutOff(error: GpuActorsError): void;
}

/** Sends one session's requests in the order made, without waiting for replies, and matches those to them. */
export class Link {
  readonly name: string;
  readonly listeners = new Map<unknown, Listener>();
  readonly #channel: Channel;
  readonly #calls = new Map<unknown, Call>();
  /** Those of the calls that have not been sent, in order. */
  readonly #unsent = new Set<Call>();
  /** How many calls that have been sent will fill each buffer. */
  readonly #filling = new Map<ArrayBufferLike, number>();
  readonly #window = new CancelWindow();
  /** What keeps back the requests that yield, each with its reason. */
  #holders: Map<object, string> | undefined = new Map();
  /** Releases that were lost with a connection. */
  readonly #untidy: Fields[] = [];
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();
  #nextNumber = 1;
  #ending: GpuActorsError | undefined;

  static async open(address: Address): Promise<Link> {
    return new Link(address, await dial(address));
  }

  private constructor(address: Address, line: Line) {
    this.name = address.name;
    this.#channel = new Channel(address, line, {
      onHead: (head) => this.#receive(head),
      onLost: () => this.#failAll((call) => this.#lostError(call)),
      onRestored: () => {
        for (const fields of this.#untidy.splice(0)) this.release(fields);
        this.#flush();
      },
      onEnded: (error) => {
        this.#ending = error;
        clearInterval(this.#keepAlive);
        this.#failAll(() => error);
      },
    });
  }

  get greeting(): Greeting {
    return this.#channel.greeting;
  }

  /** A number that nothing else in this session has. */
  newNumber(): number {
    return this.#nextNumber++;
  }

  /** It throws if the request cannot be made. */
  start<T>(request: Request<T>): Call<T> {
    if (this.#ending) throw this.#ending;
    if (this.#calls.size >= MAX_CALLS)
      throw new GpuActorsError('OVERLOADED', `${this.name} has ${MAX_CALLS} calls waiting already. Await some first.`);
    const { fields, traceparent = activeTraceparent() } = request;
    const call = { id: this.#nextNumber++, request, isSent: false } as Call<T> & { result: Promise<T> };
    if (!(fields instanceof Promise)) call.frame = frameOf(call, fields, traceparent);
    call.result = new Promise<T>((resolve, reject) => Object.assign(call, { resolve, reject }));
    if (this.#calls.size === 0) this.#keepAlive.ref();
    this.#calls.set(call.id, call);
    this.#unsent.add(call);
    if (fields instanceof Promise) {
      const prepared = fields.then((known) => void (call.frame = frameOf(call, known, traceparent)));
      void prepared.catch((error) => this.withdraw(call, error)).then(() => this.#flush());
    }
    this.#flush();
    return call;
  }

  async call<T>(request: Request<T>): Promise<T> {
    return this.start(request).result;
  }

  /** Rejects a call that has not been sent. One that has is dropped or stopped by the service. */
  withdraw(call: Call, error: unknown): void {
    if (!this.#calls.has(call.id)) return;
    if (call.isSent) return this.#channel.send(encodeFrame({ id: call.id, op: 'cancel' }));
    this.#forget(call);
    call.reject(error);
    this.#flush();
  }

  /** Gives something back, now or once there is a connection again. */
  release(fields: Fields): void {
    this.call({ label: 'A release', fields }).catch(({ code }: GpuActorsError) => {
      if (code === 'CONNECTION_LOST') this.#untidy.push(fields);
    });
  }

  /** A sentence on why it is held, while it is. */
  get holdReason(): string | undefined {
    return this.#holders?.values().next().value;
  }

  /** With no reason, the holder lets go. */
  hold(holder: object, reason: string | undefined): void {
    if (reason) this.#holders?.set(holder, reason);
    else if (this.#holders?.delete(holder)) this.#flush();
  }

  /** A holder may itself be waiting for the link to close, so from here on none holds it. */
  stopHolding(): void {
    this.#holders = undefined;
    this.#flush();
  }

  /** Lets the calls so far finish, and has the service free everything. It never rejects. */
  async close(why: GpuActorsError): Promise<void> {
    await this.call({ label: 'close()', fields: { op: 'close' } }).catch(() => {});
    this.#channel.end(why);
  }

  /** Rejects every call at once. The service frees the session after its grace period. */
  cutOff(errorOf: (call: Call) => GpuActorsError, why: GpuActorsError): void {
    this.#failAll(errorOf);
    this.#channel.end(why);
  }

  #flush(): void {
    for (const call of this.#unsent) {
      const { frame, request } = call;
      if (!frame || !this.#channel.isConnected || (request.yields && this.#holders?.size)) return;
      if (this.#filling.size > 0 && frame.parts.some(({ buffer }) => this.#filling.has(buffer))) return;
      if (!this.#window.hasRoomFor(frame)) return;
      this.#window.onSent(call, frame, request.isCancellable);
      this.#unsent.delete(call);
      call.isSent = true;
      call.frame = undefined;
      for (const buffer of request.fills ?? []) this.#filling.set(buffer, (this.#filling.get(buffer) ?? 0) + 1);
      this.#channel.send(frame);
      request.onSent?.();
    }
  }

  #receive({ id, feed, value, piece, error }: Fields): void {
    if (feed !== undefined) return this.listeners.get(feed)?.receive(value);
    const call = this.#calls.get(id);
    if (!call) return;
    const { onPiece, finish } = call.request;
    try {
      if (piece !== undefined) return onPiece?.(piece);
      if (error) call.reject(error);
      else call.resolve(finish ? finish(value as never) : value);
    } catch (cause) {
      const message = `The reply to ${call.request.label} cannot be stored (${String(cause)}). Keep its arrays intact.`;
      call.reject(cause instanceof GpuActorsError ? cause : new GpuActorsError('DEVICE_ERROR', message, { cause }));
    }
    this.#forget(call);
    this.#flush();
  }

  #forget(call: Call): void {
    this.#calls.delete(call.id);
    this.#window.onOver(call);
    this.#unsent.delete(call);
    if (this.#calls.size === 0) this.#keepAlive.unref();
    for (const buffer of (call.isSent && call.request.fills) || []) {
      const left = this.#filling.get(buffer)! - 1;
      if (left > 0) this.#filling.set(buffer, left);
      else this.#filling.delete(buffer);
    }
  }

  #failAll(errorOf: (call: Call) => GpuActorsError): void {
    for (const call of this.#calls.values()) {
      this.#forget(call);
      call.reject(errorOf(call));
    }
    const missed = `The connection to ${this.name} was lost, and perhaps some of this feed. Subscribe again.`;
    for (const listener of this.listeners.values())
      listener.cutOff(this.#ending ?? new GpuActorsError('CONNECTION_LOST', missed));
  }

  #lostError({ request: { label }, isSent }: Call): GpuActorsError {
    const outcome = isSent ? 'so it may or may not have taken effect' : 'before it was sent, so it changed nothing';
    return new GpuActorsError(
      'CONNECTION_LOST',
      `${label} lost its connection to ${this.name}, ${outcome}. What the service holds is kept for a while: call again.`,
    );
  }
}

function frameOf({ id, request }: Call, fields: Fields, traceparent: string | undefined): Outgoing {
  const frame = encodeFrame(traceparent ? { id, ...fields, traceparent } : { id, ...fields });
  if (frame.text.length < MAX_JSON_BYTES / 3 || Buffer.byteLength(frame.text) <= MAX_JSON_BYTES) return frame;
  const message = `${request.label} has over ${MAX_JSON_BYTES} bytes outside typed arrays. Put its data in some.`;
  throw new GpuActorsError('LIMIT_EXCEEDED', message);
}
