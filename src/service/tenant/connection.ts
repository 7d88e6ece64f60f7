import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import type { GpuActorsError } from '../../base/errors.js';
import { encodeFrame } from '../protocol/encode.js';
import { FrameReader, sendFrame, type Frame } from '../protocol/frames.js';
import { dropWhenSilent } from '../protocol/liveness.js';
import { PIECE_BYTES, protocolError, READ_AHEAD, type Fields } from '../protocol/terms.js';
import type { Responder, Session } from './session.js';
import type { Tenancy } from './tenancy.js';

/** Past this it stops running requests, so a client's sloth costs it only time. */
const MAX_UNSENT_BYTES = 2 * PIECE_BYTES;
const MIN_PIECE_BYTES = PIECE_BYTES / 16;
/** A piece does not say whether it is the last, so a service that is stopping waits this long for another. */
const PIECE_GAP_MS = 2000;

/** No quota may keep a client from giving things back. */
const RELEASES: unknown[] = ['free', 'unsubscribe', 'cancel', 'close'];

/** These always have a deadline, and so may be cancelled. Unlike a `cancellable` kernel, they outlast their connection. */
const SILO_CALLS: unknown[] = ['calls', 'many', 'all', 'query'];

/** One WebSocket, from a client to its session. */
export class Connection implements Responder {
  /** Once it is set, new work gets it as its answer. */
  refusal: GpuActorsError | undefined;
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #session: Session;
  readonly #tenancy: Tenancy;
  readonly #reader = new FrameReader((head, byteLength) => this.#admit(head, byteLength));
  readonly #queued: Frame[] = [];
  #queuedBytes = 0;
  /** What became of the last request, if it was large enough to be a piece of a longer transfer. */
  #lastPiece: { refusal: GpuActorsError | undefined } | undefined;
  /** When it last finished with such a piece. */
  #wroteAt = -Infinity;
  #onRoom: (() => void) | undefined;
  #isOver = false;

  constructor(socket: WebSocket, stream: Duplex, session: Session, tenancy: Tenancy) {
    this.#socket = socket;
    this.#stream = stream;
    this.#session = session;
    this.#tenancy = tenancy;
    session.connection?.drop();
    session.connection = this;
    socket.on('message', (message: Buffer, isBinary) => this.#receive(message, isBinary));
    socket.on('close', () => this.#leave());
    stream.on('drain', () => this.#makeRoom());
    dropWhenSilent(socket, tenancy.settings.graceMs, () => socket.isPaused && !this.#onRoom);
  }

  /** It has nothing left to send, and no transfer is coming in. */
  get isQuiet(): boolean {
    return this.#stream.writableLength === 0 && performance.now() - this.#wroteAt > PIECE_GAP_MS;
  }

  send(head: Fields): void {
    if (!this.#isOver) sendFrame(this.#socket, this.#stream, encodeFrame(head));
  }

  room(): Promise<void> | undefined {
    if (this.#isOver || this.#stream.writableLength < MAX_UNSENT_BYTES) return undefined;
    return new Promise((resolve) => (this.#onRoom = resolve));
  }

  done({ head, byteLength }: Frame): void {
    if (head.op === 'write' && byteLength >= MIN_PIECE_BYTES) this.#wroteAt = performance.now();
    this.#queued.shift();
    this.#queuedBytes -= byteLength;
    if (this.#socket.isPaused && !this.#isFull) this.#socket.resume();
  }

  /** Tells the client that its session is over, and why. */
  end(error: GpuActorsError): void {
    this.send({ end: error });
    this.#socket.close();
    this.#leave();
  }

  drop(): void {
    this.#socket.terminate();
    this.#leave();
  }

  get #isFull(): boolean {
    const first = this.#queued.at(0);
    // However large it is, its cancellation has to be read.
    const bytes =
      this.#queuedBytes -
      (first && (first.head.cancellable || SILO_CALLS.includes(first.head.op)) ? first.byteLength : 0);
    return this.#queued.length >= READ_AHEAD.requests || bytes >= READ_AHEAD.bytes;
  }

  #admit({ id, op, continues }: Fields, byteLength: number): boolean {
    if (!Number.isSafeInteger(id)) throw protocolError('A request has no whole number as its "id"');
    // Refusals are answered at once, so a client that never reads them would fill this process.
    if (this.#stream.writableLength > this.#tenancy.settings.quota.requestBytes + 64 * PIECE_BYTES) this.drop();
    const isRelease = RELEASES.includes(op);
    // A transfer in pieces counts once against the rate, and is refused whole or not at all.
    const earlier = continues && op === 'write' ? this.#lastPiece : undefined;
    const isSmall = isRelease ? byteLength < 1024 : op === 'write' && byteLength < 2 * PIECE_BYTES;
    const refusal =
      (earlier ? earlier.refusal : isRelease ? undefined : this.refusal) ??
      this.#tenancy.meter.admit(isSmall ? 0 : byteLength, !isRelease && !earlier);
    this.#lastPiece = byteLength >= MIN_PIECE_BYTES ? { refusal } : undefined;
    if (refusal) this.send({ id, error: refusal });
    return !refusal;
  }

  #receive(message: Buffer, isBinary: boolean): void {
    if (this.#isOver) return;
    try {
      const frame = this.#reader.read(message, isBinary);
      if (frame) this.#dispatch(frame);
    } catch (error) {
      this.end(error as GpuActorsError);
      void this.#session.close();
    }
  }

  #dispatch(frame: Frame): void {
    const { id, op } = frame.head;
    if (op === 'cancel') return this.#session.cancel(id);
    if (this.#session.isClosed) throw protocolError('A request follows "close"');
    if (op === 'close') return void this.#session.close().then(() => (this.send({ id }), this.#socket.close()));
    this.#queued.push(frame);
    this.#queuedBytes += frame.byteLength;
    if (this.#isFull) this.#socket.pause();
    this.#session.submit(frame, this);
  }

  #makeRoom(): void {
    this.#onRoom?.();
    this.#onRoom = undefined;
  }

  #leave(): void {
    this.#isOver = true;
    if (this.#session.connection === this) this.#session.detach();
    this.#makeRoom();
  }
}
