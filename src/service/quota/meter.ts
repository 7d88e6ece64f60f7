import { GpuActorsError } from '../../base/errors.js';
import type { Quota, QuotaUsage } from './quota.js';

/** Timers are too coarse to pace shorter work, so this much may run ahead of a tenant's share. */
const MAX_CREDIT_MS = 10;
/** However long its last kernel ran, a tenant waits no longer than this for its next. */
const MAX_PAUSE_MS = 1000;
const RECHECK_MS = 50;

export const quotaExceeded = (message: string): GpuActorsError => new GpuActorsError('QUOTA_EXCEEDED', message);

/** Counts what one tenant uses, and holds it to its quota. */
export class Meter {
  #quota: Quota;
  readonly #share: () => number;
  readonly #counts = { memoryBytes: 0, runningKernels: 0, openDevices: 0, busyMs: 0, requests: 0, refusedRequests: 0 };
  readonly #waiting: (() => void)[] = [];
  readonly #reserves = new Set<{ readonly byteLength: number }>();
  #tokens: number;
  #creditMs = MAX_CREDIT_MS;
  #settledAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  /** `share` gives the part of the time for which the tenant may have work running, from above 0 to 1. */
  constructor(quota: Quota, share: () => number) {
    this.#quota = quota;
    this.#share = share;
    this.#tokens = quota.requestsPerSecond;
  }

  get quota(): Quota {
    return this.#quota;
  }

  /** What is in use stays, even if it is over the new quota. */
  set quota(quota: Quota) {
    if (quota.requestsPerSecond !== this.#quota.requestsPerSecond) this.#tokens = quota.requestsPerSecond;
    this.#quota = quota;
    this.#startWaiting();
  }

  usage(): QuotaUsage {
    const { busyMs, runningKernels } = this.#counts;
    const unsettledMs = runningKernels > 0 ? performance.now() - this.#settledAt : 0;
    return { ...this.#counts, busyMs: busyMs + unsettledMs, waitingKernels: this.#waiting.length };
  }

  /** Gives the error for a request that is too large or comes too soon. */
  admit(byteLength: number, countsForRate = true): GpuActorsError | undefined {
    const refusal = this.refuseSize(byteLength) ?? (countsForRate ? this.#takeToken() : undefined);
    this.#counts.requests++;
    if (refusal) this.#counts.refusedRequests++;
    return refusal;
  }

  refuseSize(byteLength: number): GpuActorsError | undefined {
    const { requestBytes } = this.#quota;
    if (byteLength <= requestBytes) return undefined;
    return quotaExceeded(
      `This call would move ${byteLength} bytes, and the quota's requestBytes is ${requestBytes}. ` +
        'Split it, or keep the data in device arrays.',
    );
  }

  /** The code is the one that a full device gives, so that pools and key tables make room as they would then. */
  takeMemory(byteLength: number, purpose = '', remedy = 'Release some device arrays'): void {
    const [used, { memoryBytes }] = [this.#counts.memoryBytes, this.#quota];
    if (used + byteLength > memoryBytes) {
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        `Cannot allocate ${byteLength} bytes${purpose}: the quota's memoryBytes is ${memoryBytes}, and ${used} are ` +
          `taken. ${remedy}, close a device to free its loaded kernels, or ask for a larger quota.`,
      );
    }
    this.#counts.memoryBytes += byteLength;
  }

  /** Charges for what the driver keeps for a kernel's local arrays. A tenant's kernels share the largest such reserve. */
  takeReserve(byteLength: number): Disposable {
    const largest = () => Math.max(0, ...Array.from(this.#reserves, (each) => each.byteLength));
    const purpose = " for a kernel's local arrays, which every lane that the GPU can hold gets";
    if (byteLength > largest()) this.takeMemory(byteLength - largest(), purpose, 'Use smaller local arrays');
    const reserve = { byteLength };
    this.#reserves.add(reserve);
    return {
      [Symbol.dispose]: () => {
        if (this.#reserves.delete(reserve)) this.giveMemory(Math.max(0, byteLength - largest()));
      },
    };
  }

  giveMemory(byteLength: number): void {
    this.#counts.memoryBytes -= byteLength;
  }

  takeDevice(): void {
    const { openDevices } = this.#quota;
    if (this.#counts.openDevices >= openDevices)
      throw quotaExceeded(`The quota's openDevices is ${openDevices}, and that many are open. Close one first.`);
    this.#counts.openDevices++;
  }

  giveDevice(): void {
    this.#counts.openDevices--;
  }

  /** Begins a kernel or a batch, at once unless it gives a promise. `leave` ends it. */
  enter(): Promise<void> | undefined {
    if (this.#waiting.length === 0 && this.#tryToStart()) return undefined;
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.#startWaiting();
    });
  }

  leave(): void {
    this.#settle();
    this.#counts.runningKernels--;
    this.#startWaiting();
  }

  #tryToStart(): boolean {
    this.#settle();
    if (this.#counts.runningKernels >= this.#quota.concurrentKernels || this.#creditMs < 0) return false;
    this.#counts.runningKernels++;
    return true;
  }

  #startWaiting(): void {
    while (this.#waiting.length > 0 && this.#tryToStart()) this.#waiting.shift()!();
    if (this.#waiting.length === 0 || this.#creditMs >= 0) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#startWaiting(), Math.min(-this.#creditMs / this.#share(), RECHECK_MS));
  }

  #takeToken(): GpuActorsError | undefined {
    this.#settle();
    if (this.#tokens >= 1) return void this.#tokens--;
    return quotaExceeded(
      `The quota's requestsPerSecond is ${this.#quota.requestsPerSecond}, so this call did not run. ` +
        'Wait and call again, or put more work in each call.',
    );
  }

  /** Brings the accounts up to the present. */
  #settle(): void {
    const [share, now, rate] = [this.#share(), performance.now(), this.#quota.requestsPerSecond];
    const elapsedMs = now - this.#settledAt;
    const busyMs = this.#counts.runningKernels > 0 ? elapsedMs : 0;
    this.#settledAt = now;
    this.#counts.busyMs += busyMs;
    if (this.#tokens < rate) this.#tokens = Math.min(rate, this.#tokens + (rate * elapsedMs) / 1000);
    const creditMs = this.#creditMs + (share * elapsedMs - busyMs);
    this.#creditMs = Math.max(-MAX_PAUSE_MS * share, Math.min(MAX_CREDIT_MS, creditMs));
  }
}
