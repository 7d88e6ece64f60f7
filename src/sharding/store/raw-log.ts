import type { Clock } from '../../base/clock.js';
import type { Random } from '../../base/random.js';

/** Where a cluster keeps its logs: one for each shard, and the registry. */
export interface LogService {
  readonly clock: Clock;
  readonly random: Random;
  readonly maxMessageBytes: number;
  log(name: string): RawLog;
}

/**
 * A replicated log of messages, numbered from 1. Each method makes one try. A rejection with a `GpuActorsError` is
 * final, and any other is worth another try.
 */
export interface RawLog {
  readonly name: string;
  /** It changes when the connection is made again, perhaps to servers that have lost writes. */
  readonly connectionId: unknown;
  /** Makes the log if it is missing, and gives how many replicas it has. */
  create(replicas?: number): Promise<number>;
  /** `hasGaps` says that some message between the two has been deleted. */
  state(): Promise<{ firstSeq: number; lastSeq: number; hasGaps: boolean }>;
  /** Stores the message only if the log's last is `seq - 1`. One that fails may be stored all the same, even later. */
  append(seq: number, message: Buffer): Promise<AppendFailure | undefined>;
  get(seq: number): Promise<Buffer | undefined>;
  /** Deletes the messages before `seq`. */
  purge(seq: number): Promise<unknown>;
}

export interface AppendFailure {
  readonly error: Error;
  /** Where the log ends, if the message was refused for not following that. */
  readonly lastSeq?: number;
  /** It was refused for another reason, such as a full disk. */
  readonly isRefused?: boolean;
}
