import type { Backend } from '../backend.js';
import type { Api } from './api.js';
import {
  ERROR_OUT_OF_MEMORY,
  ERROR_PEER_ACCESS_ALREADY_ENABLED,
  SUCCESS,
  type Driver,
  type Handle,
  type Status,
} from './driver.js';
import { Poller } from './poller.js';
import { Stream, type Checkpoint } from './stream.js';

/** Pinned memory is taken from the whole machine, so only this much may wait for a device that is never idle. */
const MAX_DEFERRED_HOST_BYTES = 256 * 2 ** 20;
const RELEASE_RETRY_MS = 20;

const open = new Set<Context>();

/** The context of each open CUDA backend. */
export const contexts = new WeakMap<Backend, Context>();

/**
 * A device's primary context, which all backends on that device share. Loading, unloading and freeing wait for every
 * running kernel in it, so it parks the resident kernel before them and puts releases off until it is idle.
 */
export class Context {
  readonly api: Api;
  readonly handle: Handle;
  readonly poller = new Poller(() => this.releaseIfIdle());
  readonly queues = new Set<{ isBusy(): boolean }>();
  /** Past this point, all memory allocated so far holds zeros. */
  zeroed: Checkpoint | undefined;
  private readonly device: number;
  private readonly peers = new WeakMap<Context, boolean>();
  private zeroing: Stream | undefined;
  private resident: { park(): void } | undefined;
  private readonly releases: ((driver: Driver) => void)[] = [];
  private deferredHostBytes = 0;
  private retryTimer: NodeJS.Timeout | undefined;
  private users = 0;

  static acquire(api: Api, device: number): Context {
    const context = [...open].find((other) => other.api === api && other.device === device) ?? new Context(api, device);
    open.add(context);
    return context.retain();
  }

  private constructor(api: Api, device: number) {
    this.api = api;
    this.device = device;
    this.handle = api.get('open the device', (out) => api.driver.cuDevicePrimaryCtxRetain(out, device));
  }

  retain(): this {
    this.users++;
    return this;
  }

  enter(): Driver {
    return this.api.enter(this.handle);
  }

  /** Like `enter`, for a call that waits for running kernels. Deferred releases then cost no further wait. */
  enterBlocking(): Driver {
    this.resident?.park();
    const driver = this.enter();
    clearTimeout(this.retryTimer);
    this.retryTimer = undefined;
    this.deferredHostBytes = 0;
    for (const release of this.releases.splice(0)) release(driver);
    return driver;
  }

  claimResidency(park: () => void): Disposable | undefined {
    if (this.resident) return undefined;
    const claim = (this.resident = { park });
    return {
      [Symbol.dispose]: () => {
        if (this.resident === claim) this.resident = undefined;
      },
    };
  }

  /** Whether this device can copy from the other's memory directly. */
  reaches(peer: Context): boolean {
    if (peer === this) return true;
    if (!this.peers.has(peer)) this.peers.set(peer, peer.api === this.api && this.enablePeer(peer));
    return this.peers.get(peer)!;
  }

  /** Makes a call that takes memory, and repeats it if deferred releases may make room. */
  withRoom(call: (driver: Driver) => Status): Status {
    const status = call(this.enter());
    return status === ERROR_OUT_OF_MEMORY && this.releases.length > 0 ? call(this.enterBlocking()) : status;
  }

  zero(address: number, byteLength: number): void {
    this.zeroing ??= new Stream(this.api, this.handle);
    this.api.check('clear memory', this.enter().cuMemsetD8Async(address, 0, byteLength, this.zeroing.handle));
    this.zeroed = this.zeroing.record();
  }

  /** Runs `release` once the device is idle. After a fault it never runs. */
  releaseLater(release: (driver: Driver) => void, hostBytes = 0): void {
    this.releases.push(release);
    this.deferredHostBytes += hostBytes;
    this.releaseIfIdle();
  }

  release(): void {
    if (--this.users > 0) return;
    open.delete(this);
    clearTimeout(this.retryTimer);
    this.api.cleanUp(() => {
      const driver = this.enterBlocking();
      this.zeroing?.destroy();
      driver.cuDevicePrimaryCtxRelease_v2(this.device);
      this.api.forgetContext();
    });
  }

  private enablePeer(peer: Context): boolean {
    const { api } = this;
    if (!api.get('find a peer', (out) => api.driver.cuDeviceCanAccessPeer(out, this.device, peer.device))) return false;
    // This maps the peer's memory, which may wait for the kernels of both.
    peer.enterBlocking();
    const status = this.enterBlocking().cuCtxEnablePeerAccess(peer.handle, 0);
    return status === SUCCESS || status === ERROR_PEER_ACCESS_ALREADY_ENABLED;
  }

  private releaseIfIdle(): void {
    if (this.releases.length === 0 || this.api.lost) return;
    const mustWait =
      this.deferredHostBytes <= MAX_DEFERRED_HOST_BYTES && [...this.queues].some((queue) => queue.isBusy());
    if (!mustWait) return this.api.cleanUp(() => this.enterBlocking());
    this.retryTimer ??= setTimeout(() => {
      this.retryTimer = undefined;
      this.releaseIfIdle();
    }, RELEASE_RETRY_MS).unref();
  }
}
