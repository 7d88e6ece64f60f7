// The host's side of `code/reporter.ts`.

import type { RunFailure } from '../compiler/failure-error.js';
import { sizeOfAll } from '../compiler/recorded.js';
import { EntryBuffer, type RunOnQueue } from '../device/entry-buffer.js';
import type { Routine } from '../device/routine.js';
import type { Analysis } from './analysis.js';
import { HAS_VALUES } from './code/reporter.js';
import type { EngineDevice } from './engine-device.js';

/** Reads the number that a kernel gave for a failed turn. */
export type FailureOf = (failure: number) => RunFailure;

export const hasValues = (failure: number): boolean => (failure & HAS_VALUES) !== 0;

export const failuresOf =
  (routine: Routine, values: Uint32Array = new Uint32Array(0)): FailureOf =>
  (failure) => {
    if (!hasValues(failure)) return { site: routine.siteOf(failure) };
    const entry = failure - HAS_VALUES;
    const site = routine.siteOf(values[entry]);
    return { site, words: values.subarray(entry + 1, entry + 1 + sizeOfAll(site.recorded)) };
  };

export class TurnReports {
  /** The arguments for `REPORT_PARAMETERS`. */
  readonly addresses: { readonly failureValues: number };
  readonly #buffer: EntryBuffer;
  readonly #run: RunOnQueue;
  #values: Uint32Array = new Uint32Array(0);

  static async open({ valueRoom }: Analysis, device: EngineDevice): Promise<TurnReports> {
    return new TurnReports(device, await EntryBuffer.allocate(device.backend, valueRoom.words));
  }

  private constructor({ order }: EngineDevice, buffer: EntryBuffer) {
    this.addresses = { failureValues: buffer.address };
    this.#buffer = buffer;
    this.#run = (work) => order.run(work);
  }

  /**
   * The values of the failures since the last time, or the same again if there are none: one launch can leave those of
   * calls and of a sent message. No turn may be running. It waits only on a GPU.
   */
  takeValues(): Uint32Array | Promise<Uint32Array> {
    const taken = this.#buffer.take(this.#run);
    const keep = (values: Uint32Array | undefined): Uint32Array => (this.#values = values ?? this.#values);
    return taken instanceof Promise ? taken.then(keep) : keep(taken);
  }

  async failuresOf(routine: Routine): Promise<FailureOf> {
    return failuresOf(routine, await this.takeValues());
  }

  close(): void {
    this.#buffer.close();
  }
}
