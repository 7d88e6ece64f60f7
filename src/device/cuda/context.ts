import type { Backend } from '../backend.js';
import type { Handle, Out } from '../c-library.js';
import type { Api } from './api.js';
import type { Gpu } from './discover.js';
import * as CU from './driver.js';
import type { Driver, DriverThread } from './driver.js';
import { IdleCalls } from './idle-calls.js';
import { LocalMemory } from './local-memory.js';
import { MappedRanges } from './mapped-ranges.js';
import { Poller } from '../poller.js';
import { Releases } from './releases.js';
import { Stream, type Checkpoint } from './stream.js';

/** After this long, a timer's delay of a millisecond adds a tenth to a wait at most. */
const EAGER_POLL_MS = 10;

/** The context of each open CUDA backend. */
export const contexts = new WeakMap<Backend, Context>();
/** Each driver's contexts, by the number of their device. */
const openContexts = new WeakMap<Api, Map<number, Promise<Context>>>();

/**
 * A device's primary context, which all backends on that device share. It outlasts them, since the driver takes 0.4 s
 * to make another.
 */
export class Context {
  readonly gpu: Gpu;
  readonly api: Api;
  readonly handle: Handle;
  /** The thread for slow calls, on which this context is current. */
  readonly thread: DriverThread;
  readonly poller = new Poller(EAGER_POLL_MS, () => this.releases.flushIfIdle());
  /** The streams on which kernels may run. */
  readonly streams = new Set<Stream>();
  readonly idleCalls = new IdleCalls(this);
  readonly releases: Releases = new Releases(this);
  readonly mapped = new MappedRanges();
  readonly localMemory: LocalMemory;
  /** The checkpoint after which all memory allocated so far holds zeros. */
  zeroed: Checkpoint | undefined;
  private readonly peers = new WeakMap<Context, { isEnabled: boolean }>();
  private zeroing: Stream | undefined;
  private resident: { park(): void } | undefined;
  private users = 0;
  private isDestroyed = false;

  static async acquire(gpu: Gpu): Promise<Context> {
    if (!openContexts.has(gpu.api)) openContexts.set(gpu.api, new Map());
    const contexts = openContexts.get(gpu.api)!;
    if (!contexts.has(gpu.ordinal)) contexts.set(gpu.ordinal, Context.open(gpu));
    const opening = contexts.get(gpu.ordinal)!;
    try {
      const context = await opening;
      return contexts.get(gpu.ordinal) === opening ? context.retain() : await Context.acquire(gpu);
    } catch (error) {
      if (contexts.get(gpu.ordinal) === opening) contexts.delete(gpu.ordinal);
      throw error;
    }
  }

  private static async open(gpu: Gpu): Promise<Context> {
    const { api, ordinal, device } = gpu;
    const [thread, handle] = [api.threadOf(ordinal), [0] as Out];
    api.check('open the device', await thread.cuDevicePrimaryCtxRetain(handle, device));
    api.check('select the device', await thread.cuCtxSetCurrent(handle[0]));
    return new Context(gpu, handle[0]);
  }

  private constructor(gpu: Gpu, handle: Handle) {
    this.gpu = gpu;
    this.api = gpu.api;
    this.handle = handle;
    this.thread = gpu.api.threadOf(gpu.ordinal);
    const lanes = gpu.computeUnits * gpu.attribute(CU.ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    const stackBytes = this.api.get('open the device', (out) => this.enter().cuCtxGetLimit(out, CU.LIMIT_STACK_SIZE));
    this.localMemory = new LocalMemory(this, lanes, stackBytes);
  }

  retain(): this {
    this.users++;
    return this;
  }

  /** Ends one user's hold. It resolves once deferred frees have run, unless other users keep the device busy. */
  async release(): Promise<void> {
    if (--this.users > 0 && this.isBusy()) return;
    if (this.users === 0) {
      if (this.zeroing) this.closeStream(this.zeroing);
      this.zeroing = this.zeroed = undefined;
    }
    await this.releases.flush();
  }

  /** Gives the context itself back, with the memory that the driver keeps for it. */
  async destroyIfUnused(): Promise<void> {
    if (this.users > 0 || this.isDestroyed || this.api.lost) return;
    this.isDestroyed = true;
    openContexts.get(this.api)!.delete(this.gpu.ordinal);
    this.api.forgetContext();
    await this.thread.cuDevicePrimaryCtxRelease_v2(this.gpu.device);
  }

  enter(): Driver {
    return this.api.enter(this.handle);
  }

  /** Makes calls that would wait for running kernels, once there are none. Deferred releases go first, to make room. */
  whenIdle<T>(calls: (thread: DriverThread) => Promise<T>): Promise<T> {
    return this.idleCalls.run(async () => {
      await this.releases.start();
      if (this.api.lost) throw this.api.lost;
      return calls(this.thread);
    });
  }

  /** Whether a kernel may be running. */
  isBusy(): boolean {
    return !this.idleCalls.isCalling && [...this.streams].some((stream) => stream.isBusy());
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

  park(): void {
    this.resident?.park();
  }

  /** Starts to enable copies from another GPU's memory, which then wait for `isEnabled`. It gives nothing if it cannot. */
  accessTo(peer: Context): { readonly isEnabled: boolean } | undefined {
    const { api, gpu } = this;
    if (peer === this) return { isEnabled: true };
    if (this.peers.has(peer)) return this.peers.get(peer);
    if (!api.get('find a peer', (out) => api.driver.cuDeviceCanAccessPeer(out, gpu.device, peer.gpu.device))) return;
    const access = { isEnabled: false };
    this.peers.set(peer, access);
    // Enabling may wait for both devices' kernels. Holding them in a fixed order keeps two calls from deadlocking.
    const [first, second] = gpu.ordinal < peer.gpu.ordinal ? [this, peer] : [peer, this];
    const enabling = first.whenIdle(() => second.whenIdle(() => this.thread.cuCtxEnablePeerAccess(peer.handle, 0)));
    // If it fails, the driver copies through the host.
    void enabling.catch(() => {}).then(() => (access.isEnabled = true));
    return access;
  }

  zero(address: number, byteLength: number): void {
    if (!this.zeroing?.hasRoom()) {
      // A full stream would block its caller, and fills may be waiting for a kernel. So a new stream follows on.
      const [full, next] = [this.zeroing, new Stream(this.api, this.handle)];
      if (this.zeroed) next.waitFor(this.zeroed);
      if (full) this.closeStream(full);
      this.zeroing = next;
    }
    this.zeroing.entries++;
    this.zeroing.fill(address, 0, byteLength);
    this.zeroed = this.zeroing.record();
  }

  openStream(): Stream {
    const stream = new Stream(this.api, this.handle);
    this.streams.add(stream);
    return stream;
  }

  /** Destroys a stream. One that still has work is kept until that has run, so that `whenIdle` knows of its kernels. */
  closeStream(stream: Stream): void {
    const destroy = (thread?: DriverThread) => {
      this.streams.delete(stream);
      return stream.destroy(thread);
    };
    if (this.idleCalls.isCalling || stream.isBusy()) this.releases.add(destroy);
    else destroy();
  }
}
