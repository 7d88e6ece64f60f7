// The host's side of `code/reporter.ts`.

import type { DisposableStack } from '../base/lifecycle.js';
import type { RunFailure } from '../compiler/failure-error.js';
import { sizeOfAll } from '../compiler/recorded.js';
import { DeviceConsole } from '../device/console.js';
import { EntryBuffer, type Room, type RunOnQueue } from '../device/entry-buffer.js';
import { LINE_ROOM, linesIn } from '../device/lines.js';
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
  /** The arguments for `reportParameters`. */
  readonly addresses: { readonly failureValues: number; readonly lines: number | undefined };
  readonly #failureValues: EntryBuffer;
  readonly #lines: EntryBuffer | undefined;
  readonly #run: RunOnQueue;
  readonly #print: (words: Uint32Array | undefined) => void;
  #values: Uint32Array = new Uint32Array(0);

  static async open(analysis: Analysis, device: EngineDevice, resources: DisposableStack): Promise<TurnReports> {
    const allocate = async (room: Room): Promise<EntryBuffer> =>
      resources.use(await EntryBuffer.allocate(device.backend, room));
    const failureValues = await allocate(analysis.valueRoom);
    return new TurnReports(
      analysis,
      device,
      failureValues,
      analysis.logs.includes(true) ? await allocate(LINE_ROOM) : undefined,
    );
  }

  private constructor(
    { formats }: Analysis,
    { order, backend }: EngineDevice,
    failureValues: EntryBuffer,
    lines?: EntryBuffer,
  ) {
    this.addresses = { failureValues: failureValues.address, lines: lines?.address };
    this.#failureValues = failureValues;
    this.#lines = lines;
    this.#run = (work) => order.run(work);
    this.#print = (words) => words && DeviceConsole.of(backend).show(linesIn(words, formats));
  }

  /**
   * The values of the failures since the last time, or the same again if there are none: one launch can leave those of
   * calls and of a sent message. No turn may be running. It waits only on a GPU.
   */
  takeValues(): Uint32Array | Promise<Uint32Array> {
    const taken = this.#failureValues.take(this.#run);
    const keep = (values: Uint32Array | undefined): Uint32Array => (this.#values = values ?? this.#values);
    return taken instanceof Promise ? taken.then(keep) : keep(taken);
  }

  async failuresOf(routine: Routine): Promise<FailureOf> {
    return failuresOf(routine, await this.takeValues());
  }

  /** Prints the lines since the last time. No turn may be running. It waits only on a GPU. */
  printLines(): void | Promise<void> {
    if (!this.#lines) return;
    const taken = this.#lines.take(this.#run);
    return taken instanceof Promise ? taken.then(this.#print) : this.#print(taken);
  }

  /** For a batch that was cut short. No one will ask for the values of its failures, and the next batch needs their room. */
  async endEarly(): Promise<void> {
    await this.takeValues();
    await this.printLines();
  }
}
