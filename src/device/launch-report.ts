import { bytesOf } from '../schema/storage.js';
import type { Backend, Queue } from './backend.js';
import type { Launch } from './kernel-definition.js';

/** The indexes of a report's two words. They are u64 in device memory, and u32 in host memory. */
export const [FAILED, STOP] = [0, 1];
const REPORT_BYTES = 16;

/** How many launches of one device can be in flight. */
export const REPORTS = 64;

/**
 * The words through which a launch reports a failure, and the host asks it to stop. A lane that fails describes that in
 * device memory and raises a flag in host memory, so a launch that succeeds costs no transfer.
 */
export class Report {
  readonly addresses: Launch['report'];
  readonly #flags: Uint32Array;

  static allocate(backend: Backend): { all: Report[]; free(): void } {
    const onDevice = backend.allocate(REPORTS * REPORT_BYTES);
    try {
      const onHost = backend.allocateHost(REPORTS * REPORT_BYTES);
      const { address, bytes } = onHost;
      const all = Array.from({ length: REPORTS }, (_, i) => {
        const at = i * REPORT_BYTES;
        const flags = new Uint32Array(bytes.buffer, bytes.byteOffset + at, 2);
        return new Report({ onDevice: onDevice.address + at, onHost: address + at }, flags);
      });
      return { all, free: () => [onDevice, onHost].forEach((memory) => memory.free()) };
    } catch (error) {
      onDevice.free();
      throw error;
    }
  }

  private constructor(addresses: Launch['report'], flags: Uint32Array) {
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
    const word = new BigUint64Array(1);
    queue.read(bytesOf(word), this.addresses.onDevice);
    queue.fill(this.addresses.onDevice, 0, REPORT_BYTES);
    this.#flags.fill(0);
    return word;
  }
}
