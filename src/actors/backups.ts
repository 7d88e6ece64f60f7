import type { Clock } from '../base/clock.js';
import type { CallOptions } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { PendingCall } from '../base/pending-call.js';
import type { Store } from '../storage/store.js';
import type { Snapshot } from './operations.js';

/** A silo's storage, or else a sentence on why it has none to back up, and one on what to do. */
export type BackupSource = Store | string;

const NO_STORAGE = "This silo's state is only in memory. Start it with `storage`, or copy its actors out with scan().";

/** A silo's backups. Each waits for its place among the calls, and then copies the storage while later ones run. */
export class Backups {
  readonly #source: BackupSource;
  readonly #clock: Clock;
  readonly #running = new Set<PendingCall<void>>();

  constructor(source: BackupSource | undefined, clock: Clock) {
    this.#source = source ?? NO_STORAGE;
    this.#clock = clock;
  }

  start(
    folder: unknown,
    given: CallOptions | undefined,
    submit: (snapshot: Snapshot, options: CallOptions) => Promise<unknown>,
  ): Promise<void> {
    const source = this.#source;
    if (typeof source === 'string' || !source.backUp) {
      const why = typeof source === 'string' ? source : NO_STORAGE;
      throw new GpuActorsError('UNSUPPORTED', `backup() copies a silo's storage folder. ${why}`);
    }
    if (typeof folder !== 'string' || folder === '')
      throw invalidArgument(`backup() got ${describe(folder)}. Pass the path of a new or empty folder.`);
    // It takes as long as the storage is large, so no default deadline would suit.
    const options = { ...given, timeoutMs: given?.timeoutMs ?? Infinity };
    const call = new PendingCall<void>(this.#clock, 'backup()', options, false);
    const take = (): void => {
      if (!call.isOver) source.backUp!(folder, call.signal).then(call.resolve, call.reject);
    };
    this.#running.add(call);
    submit({ op: 'snapshot', take }, options).catch(call.reject);
    return call.result.finally(() => this.#running.delete(call));
  }

  close(): void {
    for (const call of this.#running) call.cancel('stopped');
  }
}
