import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { systemClock } from '../../base/clock.js';
import type { GpuActorsError } from '../../base/errors.js';
import { encodeFrame } from '../protocol/encode.js';
import { FrameReader, sendFrame, type Frame } from '../protocol/frames.js';
import { dropWhenSilent } from '../protocol/liveness.js';
import { PIECE_BYTES, protocolError, READ_AHEAD, type Fields } from '../protocol/definitions.js';
import type { Session, SessionConnection } from './session.js';
import type { TenantContext } from './context.js';

/** While this much waits to be sent, no request runs. A client that reads slowly then only slows itself. */
const MAX_UNSENT_BYTES = 2 * PIECE_BYTES;
/** A write of this size may be one piece of a longer transfer. */
const MIN_PIECE_BYTES = PIECE_BYTES / 16;
/** A piece does not say whether it is the last, so a service that is stopping waits this long for another. */
const PIECE_GAP_MS = 2000;

/** The operations that release something. Neither the rate limit nor a stopping service refuses them. */
const RELEASES: unknown[] = ['free', 'unsubscribe', 'cancel', 'hold', 'close'];

/** Operations with a deadline, which may be cancelled. Unlike `cancellable` ones, they outlast a connection. */
const SILO_CALLS: unknown[] = ['calls', 'sends', 'many', 'all', 'query', 'peek', 'load', 'advance'];

/** The service's end of one WebSocket. It reads frames, applies the quota, and passes requests to a session. */
export class Connection implements SessionConnection {
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #session: Session;
  readonly #context: TenantContext;
  readonly #reader = new FrameReader((head, byteLength) => this.#admit(head, byteLength));
  readonly #queued: Frame[] = [];
  #queuedBytes = 0;
  /** Whether the last request was refused, if it was large enough to be a piece of a longer transfer. */
  #lastPiece: { refusal: GpuActorsError | undefined } | undefined;
  /** When it last finished with such a piece. */
  #wroteAtMs = -Infinity;
  /** Set while anyone waits for room, as the session and its feeds may at once. */
  #room: Promise<void> | undefined;
  #onRoom: (() => void) | undefined;
  /** Whether the client has said that a reader of its events has fallen behind. */
  #isHeld = false;

  constructor(socket: WebSocket, stream: Duplex, session: Session, context: TenantContext) {
    this.#socket = socket;
    this.#stream = stream;
    this.#session = session;
    this.#context = context;
    session.connection?.close();
    session.connection = this;
    socket.on('message', (message: Buffer, isBinary) => this.#receive(message, isBinary));
    socket.on('close', () => this.#detach());
    stream.on('drain', () => this.#signalRoom());
    dropWhenSilent(socket, context.settings.graceMs, () => socket.isPaused && !this.#onRoom);
  }

  get isQuiet(): boolean {
    return this.#stream.writableLength === 0 && systemClock.monotonicMs() - this.#wroteAtMs > PIECE_GAP_MS;
  }

  get isBehind(): boolean {
    return this.#isHeld || this.#stream.writableLength >= MAX_UNSENT_BYTES;
  }

  send(head: Fields): void {
    if (!this.#isClosed) sendFrame(this.#socket, this.#stream, encodeFrame(head));
  }

  room(): Promise<void> | undefined {
    if (this.#isClosed || this.#stream.writableLength < MAX_UNSENT_BYTES) return undefined;
    return (this.#room ??= new Promise((resolve) => (this.#onRoom = resolve)));
  }

  done({ head, byteLength }: Frame): void {
    if (head.op === 'write' && byteLength >= MIN_PIECE_BYTES) this.#wroteAtMs = systemClock.monotonicMs();
    this.#queued.shift();
    this.#queuedBytes -= byteLength;
    if (this.#socket.isPaused && !this.#isFull) this.#socket.resume();
  }

  close(error?: GpuActorsError): void {
    if (error) {
      this.send({ end: error });
      this.#socket.close();
    } else this.#socket.terminate();
    this.#detach();
  }

  get #isClosed(): boolean {
    return this.#session.connection !== this;
  }

  get #isFull(): boolean {
    const first = this.#queued.at(0);
    // A cancellable request at the front does not count, however large it is, since its cancellation has to be read.
    const isCancellable = first && (first.head.cancellable || SILO_CALLS.includes(first.head.op));
    const bytes = this.#queuedBytes - (isCancellable ? first.byteLength : 0);
    return this.#queued.length >= READ_AHEAD.requests || bytes >= READ_AHEAD.bytes;
  }

  /** Decides from its head whether a request may run, and answers it if not. */
  #admit({ id, op, continues }: Fields, byteLength: number): boolean {
    if (!Number.isSafeInteger(id)) throw protocolError('A request has no whole number as its "id"');
    // Refusals are answered at once, so a client that never reads them would fill this process.
    if (this.#stream.writableLength > this.#context.settings.quota.requestBytes + 64 * PIECE_BYTES) this.close();
    const isRelease = RELEASES.includes(op);
    // A transfer in pieces counts once against the rate, and is refused whole or not at all.
    const earlier = continues && op === 'write' ? this.#lastPiece : undefined;
    const isSmall = isRelease ? byteLength < 1024 : op === 'write' && byteLength < 2 * PIECE_BYTES;
    const refusal =
      (earlier ? earlier.refusal : isRelease ? undefined : this.#context.refusal) ??
      this.#context.meter.admit(isSmall ? 0 : byteLength, !isRelease && !earlier);
    this.#lastPiece = byteLength >= MIN_PIECE_BYTES ? { refusal } : undefined;
    if (refusal) this.send({ id, error: refusal });
    return !refusal;
  }

  #receive(message: Buffer, isBinary: boolean): void {
    if (this.#isClosed) return;
    try {
      const frame = this.#reader.read(message, isBinary);
      if (frame) this.#dispatch(frame);
    } catch (error) {
      this.close(error as GpuActorsError);
      void this.#session.stop();
    }
  }

  #dispatch(frame: Frame): void {
    const { id, op } = frame.head;
    if (op === 'cancel') return this.#session.cancel(id);
    if (op === 'hold') return void (this.#isHeld = Boolean(frame.head.isHeld));
    if (!this.#session.isRunning) throw protocolError('A request follows "close"');
    if (op === 'close') return void this.#session.stop().then(() => (this.send({ id }), this.#socket.close()));
    this.#queued.push(frame);
    this.#queuedBytes += frame.byteLength;
    if (this.#isFull) this.#socket.pause();
    this.#session.submit(frame, this);
  }

  #signalRoom(): void {
    this.#onRoom?.();
    this.#room = this.#onRoom = undefined;
  }

  #detach(): void {
    if (!this.#isClosed) this.#session.detach();
    this.#signalRoom();
  }
}
