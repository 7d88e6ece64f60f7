import { every } from '../../base/clock.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { Dispatcher } from '../../grains/dispatcher.js';
import { unhostedReference } from '../../grains/reference.js';
import type { StreamChunk } from '../../grains/streams/chunk.js';
import { Streams } from '../../grains/streams/streams.js';
import { START } from '../../log/position.js';
import type { Store } from '../../storage/store.js';
import { SILENT } from '../../telemetry/logger.js';
import { answerOf, type Envelope, type Reply, type Shard } from '../links/envelope.js';
import { LogServer } from '../links/log-server.js';
import type { Network } from '../links/network.js';
import { RequestStore, type Ticket } from '../links/request-store.js';
import type { Fetched, Joined, StreamRequest } from './requests.js';

const FETCH_BYTES = 1 << 20;
const SWEEP_MS = 1000;

/** Some of a cluster's named streams. All that it does is stored or can be done again, so `stop` has nothing to finish. */
export class StreamShard implements Shard {
  readonly #streams: Streams;
  readonly #requestStore: RequestStore;
  readonly #server: LogServer<StreamChunk>;
  readonly #lifecycle = new Lifecycle();

  static async open(store: Store, network: Network): Promise<StreamShard> {
    const { clock } = network;
    const catalog = { referenceClass: unhostedReference };
    const dispatcher = new Dispatcher(clock, () => false);
    const streams = new Streams({ store, clock, logger: SILENT, catalog, dispatcher, lifecycle: new Lifecycle() });
    await streams.load();
    return new StreamShard(streams, store, await RequestStore.open(store, clock), network);
  }

  private constructor(streams: Streams, store: Store, requestStore: RequestStore, network: Network) {
    this.#streams = streams;
    this.#requestStore = requestStore;
    this.#server = new LogServer(network);
    const stopSweeping = every(network.clock, SWEEP_MS, () => streams.logs.forEach((log) => this.#server.sweep(log)));
    // The logs close after the store, so that their errors for waiting publications are not stored as answers.
    this.#lifecycle.defer(() => streams.logs.forEach((log) => log.close()));
    this.#lifecycle.defer(() => (stopSweeping(), requestStore.close(), store.close()));
  }

  async receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as StreamRequest;
    if (this.#lifecycle.isClosed) return 'again';
    if (envelope.seq > 0 || !('stream' in request))
      return this.#requestStore.receive(envelope, true, (ticket) => this.#run(request, envelope.leftMs, ticket));
    const answer = await answerOf(() => this.#run(request, 0));
    return this.#lifecycle.isClosed || answer.error?.code === 'STATE_CONFLICT' ? 'again' : answer;
  }

  stop(): Promise<void> {
    return this.close();
  }

  close(): Promise<void> {
    return this.#lifecycle.close();
  }

  async #run(request: StreamRequest, leftMs: number, ticket?: Ticket): Promise<unknown> {
    if (!('stream' in request)) return undefined;
    const log = this.#streams.logOf(request.stream);
    switch (request.op) {
      case 'publish': {
        const receipt = { writes: () => ticket!.receipt(undefined), taken() {} };
        const chunks = request.chunks.map((chunk) => ({ ...chunk, items: [...chunk.items] }));
        return log.publish(chunks, { timeoutMs: Math.max(0, leftMs) }, receipt);
      }
      case 'sync':
        return log.sync().then(() => log.end);
      case 'remove':
        return this.#streams.unfollow(request.stream, request.cursor);
      case 'join': {
        const { position } = this.#server.join(log, request);
        return log.sync().then((): Joined => ({ position, end: log.end }));
      }
      case 'advance':
      case 'leave':
        this.#server.advance(log, request, request.position);
        if (request.op === 'leave') this.#server.leave(log, request);
        return log.sync();
      case 'fetch': {
        // A log that this request alone has made is freed by its next pump.
        if (log.cursors.size === 0) log.onChange();
        const start = { ...START, chunk: request.first };
        const batch = await this.#server.fetch(log, request, { start, maxBytes: FETCH_BYTES, waits: true });
        return (batch ? { chunks: batch.chunks, end: log.end } : 'ended') satisfies Fetched;
      }
    }
  }
}
