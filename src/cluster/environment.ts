import type { LogService } from '../sharding/store/raw-log.js';
import type { Transport } from '../sharding/transport/transport.js';

/** All that a member takes from outside: NATS and its machine, or a simulation of them. */
export interface Environment extends Transport, LogService {
  readonly host: string;
  /** How busy this process has lately been, from 0 to 1. */
  measureLoad(): number;
  /**
   * Rejects unless the servers are fit to hold state, and gives their names if all have just confirmed that.
   * `confirmedBefore` gives the last such names, so that a silo can start while a known server is down.
   */
  checkServers(confirmedBefore: () => Promise<readonly string[]>): Promise<readonly string[] | undefined>;
  close(): Promise<void>;
}
