import type { Clock } from '../../base/clock.js';
import type { Store } from '../../storage/store.js';
import type { Logger } from '../../telemetry/logger.js';
import type { GrainTypes } from '../encoding.js';
import type { Sender } from '../reference.js';

/** What streams need of whatever hosts them: a silo's grain host, or a shard. */
export interface StreamsHost {
  readonly store: Store;
  /** Whether the store outlives the process. */
  readonly durable: boolean;
  readonly clock: Clock;
  readonly telemetry: { readonly logger: Logger };
  readonly catalog: GrainTypes;
  /** Calls a stream's `pump` soon, and once however often it is asked. */
  readonly dispatcher: { schedule(stream: { scheduled: boolean; pump(): void }): void };
  readonly stopping: boolean;
  /** Called while the host is stopping. It throws unless the sender is work that the stop is waiting for. */
  requireLateCaller(what: string, sender: Sender | undefined): unknown;
}
