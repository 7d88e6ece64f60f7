import { LRUCache } from 'lru-cache';
import type { MachineKernel } from '../../compiler/ir/machine.js';
import type { AnyBackend, HostMemory, Program, Queue } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { Scratch } from '../scratch.js';

/** A captured value is a constant in the code, so a threshold that moves makes a new program at each call. */
export const MAX_PROGRAMS = 32;
/** Scratch memory up to this size is kept, so that a query on every frame allocates none. */
const KEPT_BYTES = 8 << 20;
/** A CPU runs the library's kernels on this many rows sooner than it could wake its workers. */
export const INLINE_ROWS = 1 << 16;

type Purpose = 'rows' | 'picked' | 'gathered';
type Take = (byteLength: number) => number;

const workspaces = new WeakMap<AnyBackend, Workspace>();

/** The programs and memory that a device's queries share. They run one at a time. */
export class Workspace {
  readonly #backend: AnyBackend;
  readonly #programs = new LRUCache<MachineKernel, Program>({
    max: MAX_PROGRAMS,
    dispose: (program) => program.release(),
  });
  readonly #scratch: Record<Purpose, Scratch>;
  readonly #large = new Set<Scratch>();
  #stop: HostMemory | undefined;
  #lastUse: Promise<unknown> = Promise.resolve();

  static of(backend: AnyBackend): Workspace {
    if (!workspaces.has(backend)) workspaces.set(backend, new Workspace(backend));
    return workspaces.get(backend)!;
  }

  private constructor(backend: AnyBackend) {
    this.#backend = backend;
    this.#scratch = { rows: new Scratch(backend), picked: new Scratch(backend), gathered: new Scratch(backend) };
  }

  /** As `Scratch.carve`. Nothing may still use what was last carved for this purpose. */
  carve<T>(purpose: Purpose, lay: (take: Take) => T): T {
    const scratch = this.#scratch[purpose];
    return scratch.carve((take) => {
      let bytes = 0;
      const laid = lay((byteLength) => ((bytes += byteLength), take(byteLength)));
      if (bytes > KEPT_BYTES) this.#large.add(scratch);
      return laid;
    });
  }

  /** Clears the word in host memory through which a running query is told to stop. */
  stopWord(): { readonly address: number; readonly set: () => void } {
    const { address, bytes } = (this.#stop ??= this.#backend.allocateHost(4));
    const word = new Uint32Array(bytes.buffer, bytes.byteOffset, 1).fill(0);
    return { address, set: () => void Atomics.store(word, 0, 1) };
  }

  /** `rows` bounds the work. Users' code has no such bound, and so never runs on the calling thread. */
  async launch(queue: Queue, routine: Routine, groups: number, values: object, rows: number): Promise<void> {
    const backend = this.#backend;
    let program = this.#programs.get(routine.machine);
    if (!program) {
      // Loading waits for running kernels, and would hold up the event loop meanwhile.
      await queue.finished();
      this.#programs.set(routine.machine, (program = backend.load(routine.machine)));
    }
    if (backend.kind !== 'cpu' || rows > INLINE_ROWS) return queue.launch(program, groups, routine.arguments(values));
    await queue.finished();
    backend.runHere(program, groups, routine.arguments(values));
  }

  /** Runs a query's work once those of the device's other engines have ended, and gives back the large scratch memory. */
  use<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastUse.then(work).finally(() => {
      for (const scratch of this.#large) scratch[Symbol.dispose]();
      this.#large.clear();
    });
    this.#lastUse = result.catch(() => {});
    return result;
  }
}

/** Makes a routine when it is first needed. */
export function lazily(make: () => Routine): () => Routine {
  let routine: Routine | undefined;
  return () => (routine ??= make());
}

export function lazilyFor<K extends object>(make: (key: K) => Routine): (key: K) => Routine {
  const routines = new WeakMap<K, Routine>();
  return (key) => routines.get(key) ?? routines.set(key, make(key)).get(key)!;
}
