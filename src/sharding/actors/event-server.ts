import { DurableDeadLetters, type DeadLetterChunk } from '../../actors/durable/dead-letters.js';
import type { Durability } from '../../actors/durable/durability.js';
import { EVENT_BATCH_BYTES, EventLog, restoredPosition, storedPosition } from '../../actors/durable/event-log.js';
import type { RecordType } from '../../engine/plan.js';
import { LogServer, type ReaderId } from '../links/log-server.js';
import { memberOf, type Network } from '../links/network.js';
import { DEAD_LETTERS, type ConsumerRequest, type DeadLetterStep, type EventStep, type LogStep } from './requests.js';
import type { Signature } from './signatures.js';

const readerOf = ({ consumer, token = '' }: ConsumerRequest): ReaderId => ({
  cursor: consumer,
  token,
  member: memberOf(token),
});

/** Answers the requests of those who read a durable shard's events or dead letters. */
export class EventServer {
  readonly #durability: Durability;
  readonly #server: LogServer;
  readonly #eventOf: (signature: Signature) => RecordType;

  constructor(durability: Durability, network: Network, eventOf: (signature: Signature) => RecordType) {
    this.#durability = durability;
    this.#server = new LogServer(network);
    this.#eventOf = eventOf;
  }

  /** Joins a consumer. Like `forget`, it has to run as a job of the scheduler, to keep its place among calls. */
  listen(request: ConsumerRequest): void {
    const log = this.#logOf(request);
    // Readers that are gone would count toward the limit on an event's consumers.
    this.#server.sweep(log);
    this.#server.join(log, readerOf(request));
  }

  forget(request: ConsumerRequest): void {
    this.#logOf(request).forget(request.consumer);
  }

  /** For a reader of dead letters that has ended partway through a step. */
  acknowledge({ consumer, read }: ConsumerRequest): void {
    const log = this.#durability.deadLetterLog;
    const cursor = log.named.get(consumer);
    if (cursor) log.acknowledge(cursor, read!);
  }

  async read(request: ConsumerRequest): Promise<LogStep<EventStep | DeadLetterStep>> {
    const [log, reader] = [this.#logOf(request), readerOf(request)];
    if (request.after) this.#server.advance(log, reader, restoredPosition(request.after));
    const maxBytes = log instanceof EventLog ? EVENT_BATCH_BYTES : 0;
    const batch = await this.#server.fetch(log, reader, { maxBytes, waits: request.waits });
    if (!batch) return 'ended';
    if (batch.items.length === 0) return undefined;
    const end = storedPosition(batch.end);
    if (log instanceof EventLog) return { events: log.columnsOf(batch.items), end };
    return { block: (batch.chunks[0] as DeadLetterChunk).block, read: log.readBy(request.consumer), end };
  }

  sweep(): void {
    for (const log of this.#durability.logs) this.#server.sweep(log);
  }

  #logOf({ signature }: ConsumerRequest): EventLog | DurableDeadLetters {
    return signature === DEAD_LETTERS
      ? this.#durability.deadLetterLog
      : this.#durability.logOf(this.#eventOf(signature));
  }
}
