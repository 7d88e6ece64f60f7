import { LRUCache } from 'lru-cache';
import type { Kernel } from '../../device/kernel-types.js';
import { fingerprintOf } from '../protocol/encode.js';
import { verifyKernel } from './verify.js';

const CACHE_BYTES = 64 << 20;
const MAX_KERNELS = 1024;

/** Caches a tenant's kernels by their content. Tenants share no cache, so timing cannot show what another has run. */
export class KernelCache {
  compiled = 0;
  readonly #trusted: boolean;
  readonly #kernels = new LRUCache<string, Kernel<unknown>>({ max: MAX_KERNELS, maxSize: CACHE_BYTES });
  readonly #hashes = new WeakMap<Kernel<unknown>, string>();

  constructor(trusted: boolean) {
    this.#trusted = trusted;
  }

  get(definition: unknown): Kernel<unknown> {
    const { hash, byteLength } = fingerprintOf(definition);
    let kernel = this.#kernels.get(hash);
    if (!kernel) {
      kernel = verifyKernel(definition, this.#trusted);
      this.compiled++;
      this.#hashes.set(kernel, hash);
      this.#kernels.set(hash, kernel, { size: byteLength });
    }
    return kernel;
  }

  forget(kernel: Kernel<unknown>): void {
    this.#kernels.delete(this.#hashes.get(kernel)!);
  }
}
