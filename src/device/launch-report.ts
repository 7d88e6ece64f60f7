import { bytesOf } from '../schema/storage.js';
import type { Backend, Queue } from './backend.js';
import { failureBytesFor } from './first-failure.js';
import type { Launch } from './kernel-definition.js';

/** The indexes of a report's first two words. They are u32 in host memory, and in device memory cells of `first-failure.ts`. */
export const [FAILED, STOP] = [0, 1];
const FLAG_BYTES = 16;
/** Enough for any check, so that only a kernel that builds a long message needs larger reports. */
const LEAST_WORDS = 6;

/** How many launches of one device can be in flight. */
export const REPORTS = 64;

/**
 * The words through which a launch reports a failure, and the host asks it to stop. A lane that fails describes that in
 * device memory and raises a flag in host memory, so a launch that succeeds costs no transfer.
 */
export class Report {
  readonly addresses: Launch['report'];
  readonly #flags: Uint32Array;
  readonly #bytes: number;

  /** Each has room for a failure of at least `leastWords`. */
  static allocate(backend: Backend, leastWords = 0): { all: Report[]; failureWords: number; free(): void } {
    const failureWords = Math.max(LEAST_WORDS, leastWords);
    const reportBytes = failureBytesFor(failureWords);
    const onDevice = backend.allocate(REPORTS * reportBytes);
    try {
      const onHost = backend.allocateHost(REPORTS * FLAG_BYTES);
      const { address, bytes } = onHost;
      const all = Array.from({ length: REPORTS }, (_, i) => {
        const at = i * FLAG_BYTES;
        const flags = new Uint32Array(bytes.buffer, bytes.byteOffset + at, 2);
        return new Report({ onDevice: onDevice.address + i * reportBytes, onHost: address + at }, flags, reportBytes);
      });
      return { all, failureWords, free: () => [onDevice, onHost].forEach((memory) => memory.free()) };
    } catch (error) {
      onDevice.free();
      throw error;
    }
  }

  private constructor(addresses: Launch['report'], flags: Uint32Array, bytes: number) {
    this.#bytes = bytes;
    this.addresses = addresses;
    this.#flags = flags;
  }

  get isClean(): boolean {
    return (this.#flags[FAILED] | this.#flags[STOP]) === 0;
  }

  stop(): void {
    Atomics.store(this.#flags, STOP, 1);
  }

  /** Queues the reading and clearing of an ended launch's failure. The result holds it once the queue has finished. */
  collect(queue: Queue): BigUint64Array {
    const cells = new BigUint64Array(this.#bytes / 8);
    queue.read(bytesOf(cells), this.addresses.onDevice);
    queue.fill(this.addresses.onDevice, 0, this.#bytes);
    this.#flags.fill(0);
    return cells;
  }
}
