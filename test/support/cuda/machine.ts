import { setImmediate } from 'node:timers';
import { noCounts, type Counts } from './counts.js';
import { DEFAULT_STACK_BYTES, Device, type Settings } from './device.js';
import { HostMemory } from './memory.js';
import { SimulatedThread } from './threads.js';

const DEFAULTS: Settings = {
  devices: 1,
  architecture: 90,
  computeUnits: 2,
  memoryLimitBytes: 2 ** 31,
  maxRegistrations: Infinity,
  hasConcurrentManagedAccess: true,
  hasPeerAccess: true,
  nanosecondsPerInstruction: 25,
  watchdogNs: Infinity,
  fillsWaitForKernels: false,
  cuFile: 'direct',
  listsKernelModules: true,
  cuFileStatuses: {},
};

/** Both are well below a resident kernel's idle time at the default clock rate, so that it can outlast a few. */
const MAX_TICK_INSTRUCTIONS = 2000;
const MAX_QUERY_INSTRUCTIONS = 400;

export type MachineOptions = Partial<Settings> & { seed?: number; hasDriver?: boolean };

/** A host with simulated GPUs, and the controls that tests have over it. */
export class Machine {
  /** All but `devices` may be changed at any time. */
  readonly settings: Settings;
  readonly hasDriver: boolean;
  readonly devices: Device[];
  readonly host = new HostMemory();
  readonly resources = new Map<number, { kind: string; value: unknown; device: Device }>();
  readonly random: () => number;
  readonly refusedCubins: Uint8Array[] = [];
  readonly counts = noCounts();
  /** The descriptor behind each of cuFile's handles. */
  readonly files = new Map<number, number>();
  contextsCreated = 0;
  /** The bytes that have been pinned by calls on the event loop. */
  bytesPinnedDirectly = 0;
  /** The allocations that the event loop made while another thread may have held the context's lock. */
  readonly callsBehindLock: string[] = [];
  /** How many threads have been told not to keep the process alive. */
  threadsGivenUp = 0;
  /** The status of a sticky fault. */
  fault: number | undefined;
  private nextFailure: number | undefined;
  private nextJitLog: string | undefined;
  private isPaused = false;
  private readonly threads: SimulatedThread[] = [];
  private areThreadsPaused = false;
  private isTickDue = false;

  constructor({ seed = 1, hasDriver = true, ...settings }: MachineOptions) {
    this.settings = { ...DEFAULTS, ...settings };
    this.hasDriver = hasDriver;
    this.random = seededRandom(seed);
    const create = (ordinal: number) => new Device(ordinal, this.settings, this.random, () => this.injectFault(702));
    this.devices = Array.from({ length: this.settings.devices }, (_, ordinal) => create(ordinal));
  }

  get launches(): number {
    return this.counts.launches;
  }

  /** Runs `work`, and gives what it added to the counts. */
  async countsDuring(work: () => unknown): Promise<Counts> {
    const before = { ...this.counts };
    await work();
    const names = Object.keys(before) as (keyof Counts)[];
    return Object.fromEntries(names.map((name) => [name, this.counts[name] - before[name]])) as Counts;
  }

  /** Whether any stream has work left. */
  get isBusy(): boolean {
    return this.devices.some((device) => device.isBusy);
  }

  /** How much of each kind has been taken from the driver and not given back. Contexts are kept, and so left out. */
  get live() {
    const mappings = this.devices.flatMap((device) => device.memory.mappings);
    const allocations = mappings.filter((mapping) => mapping.value.hostAddress === undefined).length;
    const count = (kind: string) => [...this.resources.values()].filter((other) => other.kind === kind).length;
    return {
      allocations,
      registrations: mappings.length - allocations,
      modules: count('module'),
      streams: count('stream'),
      events: count('event'),
      grownStacks: this.devices.filter((device) => device.stackBytes > DEFAULT_STACK_BYTES).length,
    };
  }

  /** From now on only `step` and the calls that wait for kernels make work advance. */
  pause(): void {
    this.isPaused = true;
  }

  resume(): void {
    this.isPaused = false;
    this.wake();
  }

  /** Keeps the calls on other threads from returning, as a long compilation would, until the result is called. */
  pauseThreads(): () => void {
    this.areThreadsPaused = true;
    return () => {
      this.areThreadsPaused = false;
      for (const thread of this.threads) thread.runAll();
    };
  }

  /** Runs about that many instructions on each device, and throws if one is refused. */
  step(instructions: number): void {
    for (const device of this.devices) {
      device.advance(instructions);
      if (device.refusal) throw device.refusal;
    }
  }

  /** Stops all work, and makes every later call fail. The default is an illegal address. */
  injectFault(status = 700): void {
    this.fault = status;
    for (const device of this.devices) device.dropWork();
  }

  /** Makes the next call in a context fail, unless it only gives something back. Later calls work. */
  failNextCall(status: number): void {
    this.nextFailure = status;
  }

  /** Makes the next module fail to load, with this log. */
  failNextLoad(log: string): void {
    this.nextJitLog = log;
  }

  // The rest is for the driver.

  startThread(): SimulatedThread {
    this.threads.push(new SimulatedThread(() => this.areThreadsPaused));
    return this.threads.at(-1)!;
  }

  takeFailure(): number | undefined {
    const status = this.nextFailure;
    this.nextFailure = undefined;
    return status;
  }

  takeJitLog(): string | undefined {
    const log = this.nextJitLog;
    this.nextJitLog = undefined;
    return log;
  }

  onQuery(device: Device): void {
    if (!this.isPaused) device.advance(Math.floor(this.random() * MAX_QUERY_INSTRUCTIONS));
  }

  wake(): void {
    if (this.isTickDue || this.isPaused) return;
    this.isTickDue = true;
    setImmediate(() => {
      this.isTickDue = false;
      if (this.isPaused) return;
      for (const device of this.devices) device.advance(Math.floor(this.random() * MAX_TICK_INSTRUCTIONS));
      if (this.isBusy) this.wake();
    });
  }
}

/** A 32-bit linear congruential generator, whose high bits are good enough for shuffling. */
function seededRandom(seed: number): () => number {
  let state = Math.imul(seed, 0x9e3779b1);
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}
