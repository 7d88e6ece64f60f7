import { KEEP_ALIVE, systemClock, type Clock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Quota, QuotaUsage } from './quota.js';

/** How far a tenant's work may run ahead of its share of the time. Timers are too coarse to pace it more finely. */
const MAX_CREDIT_MS = 10;
/** However long its last kernel ran, a tenant waits no longer than this for its next. */
const MAX_PAUSE_MS = 1000;
/** A paused tenant is looked at this often, since its share may have grown. */
const RECHECK_MS = 50;

export const quotaExceeded = (message: string): GpuActorsError => new GpuActorsError('QUOTA_EXCEEDED', message);

/** Counts what one tenant uses, and holds it to its quota. */
export class Meter {
  #quota: Quota;
  readonly #share: () => number;
  readonly #counts = { memoryBytes: 0, runningKernels: 0, openDevices: 0, busyMs: 0, requests: 0, refusedRequests: 0 };
  readonly #waiting: (() => void)[] = [];
  readonly #reserves = new Set<{ readonly byteLength: number }>();
  readonly #clock: Clock;
  /** The token bucket for `requestsPerSecond`. */
  #tokens: number;
  /** The run time that the tenant's share has earned it. While it is below 0, no new work starts. */
  #creditMs = MAX_CREDIT_MS;
  #settledAtMs: number;
  #cancelRecheck: (() => void) | undefined;

  /** `share` gives the part of the time for which the tenant may have work running, from above 0 to 1. */
  constructor(quota: Quota, share: () => number, clock = systemClock) {
    this.#clock = clock;
    this.#settledAtMs = clock.monotonicMs();
    this.#quota = quota;
    this.#share = share;
    this.#tokens = quota.requestsPerSecond;
  }

  get quota(): Quota {
    return this.#quota;
  }

  /** Changes the limits. What is in use stays, even if it is over the new quota. */
  set quota(quota: Quota) {
    if (quota.requestsPerSecond !== this.#quota.requestsPerSecond) this.#tokens = quota.requestsPerSecond;
    this.#quota = quota;
    this.#startWaiting();
  }

  usage(): QuotaUsage {
    const { busyMs, runningKernels } = this.#counts;
    const unsettledMs = runningKernels > 0 ? this.#clock.monotonicMs() - this.#settledAtMs : 0;
    return { ...this.#counts, busyMs: busyMs + unsettledMs, waitingKernels: this.#waiting.length };
  }

  /** Counts a request, and gives the error for it if it is too large or comes too soon. */
  admit(byteLength: number, countsForRate = true): GpuActorsError | undefined {
    const refusal = this.#refuseSize(byteLength) ?? (countsForRate ? this.#takeToken() : undefined);
    this.#counts.requests++;
    if (refusal) this.#counts.refusedRequests++;
    return refusal;
  }

  /** Throws if a reply would be too large. */
  requireSize(byteLength: number): void {
    const refusal = this.#refuseSize(byteLength);
    if (refusal) throw refusal;
  }

  #refuseSize(byteLength: number): GpuActorsError | undefined {
    const { requestBytes } = this.#quota;
    if (byteLength <= requestBytes) return undefined;
    return quotaExceeded(
      `This call would move ${byteLength} bytes, and the quota's requestBytes is ${requestBytes}. ` +
        'Split it, or keep the data in device arrays.',
    );
  }

  /** Charges for memory. Past the quota it throws as a full device does, so that pools and key tables make room. */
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

  /** Charges for what the driver keeps for a kernel's local arrays. A tenant's kernels share the largest reserve. */
  takeReserve(byteLength: number): Disposable {
    const largest = () => Math.max(0, ...Array.from(this.#reserves, (each) => each.byteLength));
    const purpose = " for a kernel's local arrays, which every lane that the GPU can hold gets";
    if (byteLength > largest()) this.takeMemory(byteLength - largest(), purpose, 'Use smaller local arrays');
    const reserve = { byteLength };
    this.#reserves.add(reserve);
    return {
      [Symbol.dispose]: () => {
        if (this.#reserves.delete(reserve)) this.returnMemory(Math.max(0, byteLength - largest()));
      },
    };
  }

  returnMemory(byteLength: number): void {
    this.#counts.memoryBytes -= byteLength;
  }

  takeDevice(): void {
    const { openDevices } = this.#quota;
    if (this.#counts.openDevices >= openDevices)
      throw quotaExceeded(`The quota's openDevices is ${openDevices}, and that many are open. Close one first.`);
    this.#counts.openDevices++;
  }

  returnDevice(): void {
    this.#counts.openDevices--;
  }

  /** Counts a kernel or a batch as running, until `leave`. It gives a promise only if that work has to wait first. */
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
    this.#cancelRecheck?.();
    const pauseMs = Math.min(Math.ceil(-this.#creditMs / this.#share()), RECHECK_MS);
    this.#cancelRecheck = this.#clock.after(pauseMs, () => this.#startWaiting(), KEEP_ALIVE);
  }

  #takeToken(): GpuActorsError | undefined {
    this.#settle();
    if (this.#tokens >= 1) return void this.#tokens--;
    return quotaExceeded(
      `The quota's requestsPerSecond is ${this.#quota.requestsPerSecond}, so this call did not run. ` +
        'Wait and call again, or put more work in each call.',
    );
  }

  /** Brings the busy time, the token bucket and the credit up to the present. */
  #settle(): void {
    const [share, now, rate] = [this.#share(), this.#clock.monotonicMs(), this.#quota.requestsPerSecond];
    const elapsedMs = now - this.#settledAtMs;
    const busyMs = this.#counts.runningKernels > 0 ? elapsedMs : 0;
    this.#settledAtMs = now;
    this.#counts.busyMs += busyMs;
    if (this.#tokens < rate) this.#tokens = Math.min(rate, this.#tokens + (rate * elapsedMs) / 1000);
    const creditMs = this.#creditMs + (share * elapsedMs - busyMs);
    this.#creditMs = Math.max(-MAX_PAUSE_MS * share, Math.min(MAX_CREDIT_MS, creditMs));
  }
}
