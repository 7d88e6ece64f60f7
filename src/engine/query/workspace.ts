import { LRUCache } from 'lru-cache';
import type { MachineKernel } from '../../compiler/ir/machine.js';
import type { AnyBackend, Program, Queue } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { Scratch, type Take } from '../scratch.js';
import { STOP, StopWord } from '../stop-word.js';

/** How many programs stay loaded. A query that captures a changing string or table makes a new one at each call. */
export const MAX_PROGRAMS = 32;
/** Scratch memory up to this size is kept, so that a query on every frame allocates none. */
const KEPT_BYTES = 8 << 20;
/** On a CPU, the library's kernels run this many rows on the calling thread: waking a worker costs more. */
const INLINE_ROWS = 1 << 16;

type Purpose = 'rows' | 'picked' | 'gathered';

const workspaces = new WeakMap<AnyBackend, Workspace>();

/** The programs and memory that a device's queries share. The queries run one at a time. */
export class Workspace {
  readonly #backend: AnyBackend;
  readonly #programs = new LRUCache<MachineKernel, Program>({
    max: MAX_PROGRAMS,
    dispose: (program) => program.release(),
  });
  readonly #scratch: Record<Purpose, Scratch>;
  #stopWord: StopWord | undefined;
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
  carve<T>(purpose: Purpose, layOut: (take: Take) => T): Promise<T> {
    return this.#scratch[purpose].carve(layOut);
  }

  /** Clears and gives the word through which a running query is told to stop. */
  async stopWord(): Promise<StopWord> {
    this.#stopWord ??= await StopWord.allocate(this.#backend);
    this.#stopWord.set(STOP.nothing);
    return this.#stopWord;
  }

  /** Launches a routine. `rows` bounds its work, and is `Infinity` for users' code that may run long. */
  async launch(queue: Queue, routine: Routine, groups: number, values: object, rows: number): Promise<void> {
    const backend = this.#backend;
    const runsHere = backend.kind === 'cpu' && rows <= INLINE_ROWS;
    // Loading waits for running kernels, and would hold up the event loop meanwhile.
    if (runsHere || !this.#programs.has(routine.machine)) await queue.finished();
    if (runsHere) backend.runHere(this.programOf(routine), groups, routine.arguments(values));
    else queue.launch(this.programOf(routine), groups, routine.arguments(values));
  }

  /** A routine's program. It may be unloaded once others are asked for, so launch it at once. */
  programOf({ machine }: Routine): Program {
    let program = this.#programs.get(machine);
    if (!program) this.#programs.set(machine, (program = this.#backend.load(machine)));
    return program;
  }

  /** Runs a query's work after the device's earlier queries have ended, and then frees any large scratch memory. */
  use<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastUse.then(work).finally(() => {
      for (const scratch of Object.values(this.#scratch))
        if (scratch.memory && scratch.memory.byteLength > KEPT_BYTES) scratch.close();
    });
    this.#lastUse = result.catch(() => {});
    return result;
  }
}
