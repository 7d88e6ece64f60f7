import { setTimeout as sleep } from 'node:timers/promises';
import { GpuActorsError } from '../../base/errors.js';
import { decodeHead } from '../protocol/decode.js';
import { FrameReader, sendFrame, type Outgoing } from '../protocol/frames.js';
import { dropWhenSilent } from '../protocol/liveness.js';
import type { Fields, Greeting } from '../protocol/terms.js';
import { dial, type Address, type Line } from './dial.js';

const [FIRST_RETRY_MS, LAST_RETRY_MS] = [50, 1000];

export interface ChannelEvents {
  onHead(head: Fields): void;
  /** The connection has broken, or an attempt to mend it has failed. */
  onLost(): void;
  onRestored(): void;
  /** The session is over. Nothing follows this. */
  onEnded(error: GpuActorsError): void;
}

/** A program that just exits should not leave its memory taken for the grace period. */
const open = new Set<Line>();
process.on('exit', () => {
  for (const { socket, stream } of open) {
    socket.send('{"id":0,"op":"close"}');
    stream.uncork();
  }
});

/** A connection to one session, which is made again when it breaks. It does not keep the process alive. */
export class Channel {
  readonly greeting: Greeting;
  readonly #address: Address;
  readonly #events: ChannelEvents;
  #line: Line | undefined;
  #isOver = false;

  constructor(address: Address, line: Line, events: ChannelEvents) {
    this.greeting = line.greeting;
    this.#address = address;
    this.#events = events;
    this.#use(line);
  }

  get isConnected(): boolean {
    return this.#line !== undefined;
  }

  send(frame: Outgoing): void {
    if (this.#line) sendFrame(this.#line.socket, this.#line.stream, frame);
  }

  end(error: GpuActorsError): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#line?.socket.terminate();
    this.#line = undefined;
    this.#events.onEnded(error);
  }

  #use(line: Line): void {
    const { socket, stream, greeting } = line;
    const reader = new FrameReader();
    this.#line = line;
    open.add(line);
    stream.unref();
    dropWhenSilent(socket, greeting.silenceMs);
    socket.on('message', (message: Buffer, isBinary) => {
      try {
        const frame = this.#isOver ? undefined : reader.read(message, isBinary);
        const head = frame && decodeHead(frame);
        if (head?.end instanceof GpuActorsError) this.end(head.end);
        else if (head) this.#events.onHead(head);
      } catch (error) {
        this.end(error as GpuActorsError);
      }
    });
    socket.on('close', () => {
      open.delete(line);
      this.#line = undefined;
      if (!this.#isOver) void this.#restore();
    });
  }

  /** The service may take a grace period to notice, and then keeps the session for another. */
  async #restore(): Promise<void> {
    const { session, graceMs } = this.greeting;
    const giveUpAt = performance.now() + 2 * graceMs;
    this.#events.onLost();
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(2 * waitMs, LAST_RETRY_MS)) {
      await sleep(waitMs, undefined, { ref: false });
      const outcome = this.#isOver
        ? undefined
        : await dial(this.#address, session).catch((error: GpuActorsError) => error);
      if (!outcome) return;
      if (!(outcome instanceof Error)) {
        if (this.#isOver) return outcome.socket.terminate();
        this.#use(outcome);
        return this.#events.onRestored();
      }
      if (outcome.code !== 'DEVICE_NOT_FOUND' && outcome.code !== 'QUOTA_EXCEEDED') return this.end(outcome);
      if (performance.now() > giveUpAt) {
        const message = `${this.#address.name} has been out of reach for too long to keep what it held. Open it again.`;
        return this.end(new GpuActorsError('DEVICE_LOST', message, { cause: outcome }));
      }
      this.#events.onLost();
    }
  }
}
