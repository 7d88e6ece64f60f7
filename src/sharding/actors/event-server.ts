import type { Durability } from '../../actors/durable/durability.js';
import { EVENT_BATCH_BYTES, restoredPosition, storedPosition } from '../../actors/durable/event-log.js';
import type { RecordType } from '../../engine/plan.js';
import { LogServer, type ReaderId } from '../links/log-server.js';
import { memberOf, type Network } from '../links/network.js';
import type { ConsumerRequest, EventStep } from './requests.js';

const readerOf = ({ consumer, token = '' }: ConsumerRequest): ReaderId => ({
  cursor: consumer,
  token,
  member: memberOf(token),
});

/** Answers the requests of those who read a durable shard's events. */
export class EventServer {
  readonly #durability: Durability;
  readonly #server: LogServer;

  constructor(durability: Durability, network: Network) {
    this.#durability = durability;
    this.#server = new LogServer(network);
  }

  /** Joins a consumer. Like `forget`, it has to run as a job of the scheduler, to keep its place among calls. */
  listen(event: RecordType, request: ConsumerRequest): void {
    const log = this.#durability.logOf(event);
    // Readers that are gone would count toward the limit on an event's consumers.
    this.#server.sweep(log);
    this.#server.join(log, readerOf(request));
  }

  forget(event: RecordType, { consumer }: ConsumerRequest): void {
    this.#durability.logOf(event).forget(consumer);
  }

  async read(event: RecordType, request: ConsumerRequest): Promise<EventStep> {
    const [log, reader] = [this.#durability.logOf(event), readerOf(request)];
    if (request.after) this.#server.advance(log, reader, restoredPosition(request.after));
    const batch = await this.#server.fetch(log, reader, { maxBytes: EVENT_BATCH_BYTES, waits: request.waits });
    if (!batch) return 'ended';
    return batch.items.length > 0 ? { events: log.columnsOf(batch.items), end: storedPosition(batch.end) } : undefined;
  }

  sweep(): void {
    for (const log of this.#durability.eventLogs) this.#server.sweep(log);
  }
}
