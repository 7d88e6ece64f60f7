import { every, sleep, systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import { decodeHead } from '../protocol/decode.js';
import type { Fields } from '../protocol/definitions.js';
import { FrameReader, sendFrame, type Outgoing } from '../protocol/frames.js';
import { dropWhenSilent } from '../protocol/liveness.js';
import { dial, type OpenSocket } from './dial.js';

const [MIN_RETRY_MS, MAX_RETRY_MS] = [50, 1000];
const WATCH_MS = 1000;

export interface ChannelEvents {
  onHead(head: Fields): void;
  /** The connection has broken, or an attempt to reconnect has failed. */
  onLost(): void;
  onRestored(): void;
  /** The session is over. No event follows this. */
  onClosed(error: GpuActorsError): void;
}

/** These are closed when the process exits, or the service would keep their memory for its grace period. */
const openSockets = new Set<OpenSocket>();
process.on('exit', () => {
  for (const { socket, stream } of openSockets) {
    socket.send('{"id":0,"op":"close"}');
    stream.uncork();
  }
});

/** A connection to one session, which reconnects when it breaks. It does not keep the process alive. */
export class Channel {
  /** Why it was closed, once it has been. */
  closedWith: GpuActorsError | undefined;
  readonly #events: ChannelEvents;
  #current: OpenSocket | undefined;
  #silentMs = 0;
  #stopWatching: (() => void) | undefined;

  constructor(first: OpenSocket, events: ChannelEvents) {
    this.#events = events;
    this.#use(first);
  }

  get isConnected(): boolean {
    return this.#current !== undefined;
  }

  send(frame: Outgoing): void {
    if (this.#current) sendFrame(this.#current.socket, this.#current.stream, frame);
  }

  /** Pings every second, and gives a function that says for how long nothing has come. Its own pauses do not count. */
  watchSilence(): () => number {
    this.#stopWatching ??= every(systemClock, WATCH_MS, () => {
      this.#silentMs += WATCH_MS;
      this.#current?.socket.ping();
    });
    return () => this.#silentMs;
  }

  close(error: GpuActorsError): void {
    if (this.closedWith) return;
    this.closedWith = error;
    this.#stopWatching?.();
    this.#current?.socket.terminate();
    this.#current = undefined;
    this.#events.onClosed(error);
  }

  #use(open: OpenSocket): void {
    const { socket, stream, greeting } = (this.#current = open);
    const reader = new FrameReader();
    openSockets.add(open);
    stream.unref();
    dropWhenSilent(socket, greeting.silenceMs);
    this.#silentMs = 0;
    for (const event of ['message', 'pong']) socket.on(event, () => (this.#silentMs = 0));
    socket.on('message', (message: Buffer, isBinary) => {
      try {
        const frame = this.closedWith ? undefined : reader.read(message, isBinary);
        const head = frame && decodeHead(frame);
        if (head?.end instanceof GpuActorsError) this.close(head.end);
        else if (head) this.#events.onHead(head);
      } catch (error) {
        this.close(error as GpuActorsError);
      }
    });
    socket.on('close', () => {
      openSockets.delete(open);
      this.#current = undefined;
      void this.#reconnect(open);
    });
  }

  /** Tries for two grace periods: the service may take one to notice the loss, and keeps the session for another. */
  async #reconnect({ address, greeting }: OpenSocket): Promise<void> {
    const giveUpAtMs = systemClock.monotonicMs() + 2 * greeting.graceMs;
    for (let waitMs = MIN_RETRY_MS; !this.closedWith; waitMs = Math.min(2 * waitMs, MAX_RETRY_MS)) {
      this.#events.onLost();
      await sleep(systemClock, waitMs, { keepsAlive: false });
      if (this.closedWith) return;
      const outcome = await dial(address, greeting.session).catch((error: GpuActorsError) => error);
      if (!(outcome instanceof Error)) {
        if (this.closedWith) return outcome.socket.terminate();
        this.#use(outcome);
        return this.#events.onRestored();
      }
      if (outcome.code !== 'DEVICE_NOT_FOUND' && outcome.code !== 'QUOTA_EXCEEDED') this.close(outcome);
      else if (systemClock.monotonicMs() > giveUpAtMs) {
        const message = `${address.name} has been out of reach for too long to keep what it held. Open it again.`;
        this.close(new GpuActorsError('DEVICE_LOST', message, { cause: outcome }));
      }
    }
  }
}
