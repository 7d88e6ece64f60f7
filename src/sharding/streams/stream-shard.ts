import { every, type Clock } from '../../base/clock.js';
import { Host } from '../../grains/host.js';
import { settingsOf } from '../../grains/settings.js';
import type { Chunk } from '../../grains/streams/chunk.js';
import type { Cursor, Log } from '../../grains/streams/log.js';
import type { Store } from '../../storage/store.js';
import { RequestStore, type Ticket } from '../links/request-store.js';
import { answerOf, type Envelope, type Reply, type Shard } from '../links/envelope.js';
import type { Network } from '../links/network.js';
import { forgottenReader, isDeserted, isUnnamed, Polls } from '../links/readers.js';
import { isPast, type Fetched, type Joined, type ReaderId, type StreamRequest } from './requests.js';

const FETCH_BYTES = 1 << 20;
const SWEEP_MS = 1000;

/** Stands at a cursor for a reader that is elsewhere. */
class Stand {
  readonly id: ReaderId;
  readonly bufferBytes: number;
  readonly polls: Polls;
  readonly wake = (): void => this.polls.wake();
  readonly drain = this.wake;
  readonly end = this.wake;

  constructor(id: ReaderId, clock: Clock) {
    this.polls = new Polls(clock);
    this.id = id;
    this.bufferBytes = id.bufferBytes;
  }
}

/** Some of a cluster's named streams. All that it does is stored or can be done again, so it closes at once. */
export class StreamShard implements Shard {
  readonly #host: Host;
  readonly #requestStore: RequestStore;
  readonly #network: Network;
  readonly #stopSweeping: () => void;
  /** Each cursor's latest reader, whose late requests must not bring it back once it has left. */
  readonly #readers = new WeakMap<Cursor, { token: string; hasLeft: boolean }>();
  #isOpen = true;

  static async open(store: Store, network: Network): Promise<StreamShard> {
    const hasNoGrains = undefined as never;
    const host = new Host([], {
      store,
      durable: true,
      clock: network.clock,
      random: network.random,
      settings: settingsOf(),
      siloSeenBy: hasNoGrains,
      eventsOf: hasNoGrains,
    });
    await host.streams.load();
    return new StreamShard(host, await RequestStore.open(store, network.clock), network);
  }

  private constructor(host: Host, requestStore: RequestStore, network: Network) {
    this.#host = host;
    this.#requestStore = requestStore;
    this.#network = network;
    this.#stopSweeping = every(network.clock, SWEEP_MS, () => this.#sweep());
  }

  async receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as StreamRequest;
    if (!this.#isOpen) return 'again';
    if (envelope.seq > 0 || !('stream' in request))
      return this.#requestStore.receive(envelope, true, (ticket) => this.#run(request, envelope.leftMs, ticket));
    const answer = await answerOf(() => this.#run(request, 0));
    return this.#isOpen && answer.error?.code !== 'STATE_CONFLICT' ? answer : 'again';
  }

  stop(): Promise<void> {
    return this.close();
  }

  async close(): Promise<void> {
    this.#isOpen = false;
    this.#stopSweeping();
    this.#requestStore.refuseAll();
    // The errors with which it ends the waiting publications must not be stored as their answers.
    await this.#host.store.close();
    for (const [, log] of this.#host.streams.logs) {
      log.parcels.cancel();
      for (const { reader } of log.cursors) reader?.wake();
    }
  }

  async #run(request: StreamRequest, leftMs: number, ticket?: Ticket): Promise<unknown> {
    if (!('stream' in request)) return undefined;
    const log = this.#host.streams.logOf(request.stream);
    switch (request.op) {
      case 'publish': {
        const receipt = { writes: () => ticket!.receipt(undefined), taken() {} };
        const chunks = request.chunks.map((chunk) => ({ ...chunk, items: [...chunk.items] }));
        return log.publish(chunks, { timeoutMs: Math.max(0, leftMs) }, receipt);
      }
      case 'sync':
        return log.sync().then(() => log.end);
      case 'remove':
        return this.#host.streams.unfollow(request.stream, request.cursor);
      case 'join': {
        const cursor = log.cursorOf(request.cursor, request.label);
        const { position } = cursor;
        this.#readers.delete(cursor);
        this.#attach(log, request);
        return log.sync().then((): Joined => ({ position, end: log.end }));
      }
      case 'advance':
      case 'leave': {
        const cursor = this.#attach(log, request);
        if (cursor && isPast(request.position, cursor.position)) log.advance(cursor, request.position);
        if (cursor && request.op === 'leave') {
          this.#readers.set(cursor, { token: request.token, hasLeft: true });
          cursor.reader!.wake();
          log.detach(cursor);
        }
        return log.sync();
      }
      case 'fetch':
        return this.#fetch(log, request);
    }
  }

  async #fetch(log: Log, request: ReaderId & { first: number }): Promise<Fetched> {
    const cursor = this.#attach(log, request);
    const stand = cursor?.reader as Stand | undefined;
    if (!log.named.has(request.cursor)) void log.sync().catch(() => {});
    if (!log.named.has(request.cursor) && isUnnamed(request.cursor)) throw forgottenReader();
    if (request.first >= log.end.chunk) await stand?.polls.wait();
    if (!cursor || cursor.reader !== stand || !log.cursors.has(cursor)) return 'ended';
    const chunks: Chunk[] = [];
    for (let number = request.first, bytes = 0; number < log.end.chunk && bytes < FETCH_BYTES; number++) {
      chunks.push(await log.chunk(number));
      bytes += chunks.at(-1)!.bytes;
    }
    return { chunks, end: log.end };
  }

  /** Gives nothing if the cursor is gone, or another's. A new owner learns of its readers from their next requests. */
  #attach(log: Log, id: ReaderId): Cursor | undefined {
    const cursor = log.named.get(id.cursor);
    const latest = cursor && this.#readers.get(cursor);
    if (!cursor || (latest && (latest.token === id.token) === latest.hasLeft)) return undefined;
    const before = cursor.reader as Stand | undefined;
    if (before?.id.token === id.token) return cursor;
    this.#readers.set(cursor, { token: id.token, hasLeft: false });
    Object.assign(cursor, { label: id.label, reader: new Stand(id, this.#network.clock) });
    before?.wake();
    return cursor;
  }

  #sweep(): void {
    for (const [, log] of this.#host.streams.logs) {
      for (const [name, cursor] of log.named) {
        const stand = cursor.reader as Stand | undefined;
        if (isDeserted(this.#network, name)) log.remove(name);
        else if (stand && !this.#network.isAlive(stand.id.member)) log.detach(cursor);
      }
    }
  }
}
