// Where the lines that a device's code logs are printed, and how many.

import { systemClock } from '../base/clock.js';
import type { Level } from '../compiler/line-format.js';
import type { Backend } from './backend.js';

export const LINES_PER_SECOND = 1000;

export interface Line {
  readonly level: Level;
  /** The arguments of the call. They are decoded only if it is printed. */
  values(): unknown[];
}

/** Prints a line, and gives false if it cannot now. */
export type Print = (level: Level, values: unknown[]) => boolean;

const printHere: Print = (level, values) => (console[level](...values), true);

const consoles = new WeakMap<Backend, DeviceConsole>();

export class DeviceConsole {
  print = printHere;
  #secondStartMs = -Infinity;
  #printed = 0;
  /** The lines that were left out, and that no notice has told of yet. */
  #counted = 0;
  #hasJustTold = false;

  static of(backend: Backend): DeviceConsole {
    if (!consoles.has(backend)) consoles.set(backend, new DeviceConsole());
    return consoles.get(backend)!;
  }

  show({ lines, dropped }: { lines: readonly Line[]; dropped: number }): void {
    const nowMs = systemClock.monotonicMs();
    if (nowMs - this.#secondStartMs >= 1000) [this.#secondStartMs, this.#printed] = [nowMs, 0];
    this.#counted += dropped;
    for (const { level, values } of lines) {
      if (this.#printed < LINES_PER_SECOND && this.print(level, values())) this.#printed++;
      else this.#counted++;
    }
    if (!this.#hasJustTold) this.tell();
  }

  /** Says how many lines were left out, if any were. The next such notice waits for a second, or for the device to close. */
  tell(): void {
    const count = this.#counted;
    const notice = `gpu-actors: ${count} logged ${count === 1 ? 'line was' : 'lines were'} left out. A device prints up to ${LINES_PER_SECOND} a second.`;
    this.#hasJustTold = count > 0 && this.print('warn', [notice]);
    if (!this.#hasJustTold) return;
    this.#counted = 0;
    systemClock.after(1000, () => this.tell());
  }
}
