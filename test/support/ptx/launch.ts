// Runs the lanes of a few groups at a time, in a random order.
import { ARITHMETIC } from './arithmetic.js';
import type { Program } from './decode.js';
import { FIXED_SLOTS, Lane, type Environment } from './lane.js';
import { GlobalSpace, Scratch, SharedMemory, Variable } from './memory.js';
import type { Launch, LaunchOptions } from './types.js';

const RESIDENT_GROUPS = 3;
/** The most steps that a lane runs at a stretch, so that it cannot starve the others. */
const MAX_STRETCH = 4096;
const [TID, NTID, CTAID, NCTAID] = ['%tid.x', '%ntid.x', '%ctaid.x', '%nctaid.x'].map((name) => FIXED_SLOTS[name]);

/** The commonest instructions. Each is called from a place of its own, where V8 can inline it. */
const [MOVE, WIDEN, ADD_64, ADD, MULTIPLY, IS_BELOW, NOT] =
  'mov.b32 cvt.u64.u32 add.s64 add.s32 mul.lo.s32 setp.lt.u32 not.pred'.split(' ').map((name) => ARITHMETIC.get(name)!);

interface Group extends Environment {
  readonly index: number;
  readonly shared: SharedMemory;
  /** The lanes that can run. A number is a lane that has not yet started. */
  ready: (Lane | number)[];
  /** The lanes at a barrier. */
  waiting: Lane[];
}

export class Scheduler implements Launch {
  readonly #program: Program;
  readonly #options: LaunchOptions;
  readonly #shape: NonNullable<LaunchOptions['shape']>;
  readonly #global: GlobalSpace;
  readonly #constant: Variable;
  readonly #parameters: Int32Array;
  readonly #unstarted: number[];
  readonly #resident: Group[] = [];
  #stepsLeft = 0;

  constructor(program: Program, options: LaunchOptions) {
    const { groups, groupSize, parameterBytes } = options;
    if (!(groups >= 1 && groupSize >= 1 && groupSize <= program.maxGroupSize)) {
      throw new Error(`Cannot launch ${groups} groups of ${groupSize} lanes with .maxntid ${program.maxGroupSize}`);
    }
    if (parameterBytes.length !== 8 * program.parameterSizes.length) {
      throw new Error(`${parameterBytes.length} bytes do not make ${program.parameterSizes.length} parameters`);
    }
    this.#program = program;
    this.#options = options;
    this.#shape = options.shape ?? { groups: [groups, 1, 1], lanes: [groupSize, 1, 1] };
    this.#global = new GlobalSpace(options.memory);
    this.#constant = new Variable('constant', program.constants.buffer);
    this.#parameters = new Int32Array(new Uint8Array(parameterBytes).buffer);
    this.#unstarted = upTo(groups);
    for (let count = Math.min(groups, RESIDENT_GROUPS); count > 0; count--) {
      this.#admit(new SharedMemory(program.sharedBytes));
    }
  }

  step(maxInstructions: number): boolean {
    this.#global.forget();
    this.#stepsLeft = maxInstructions;
    const resident = this.#resident;
    while (resident.length > 0 && this.#stepsLeft > 0) {
      const group = resident[this.#below(resident.length)];
      // Running many lanes of one group in a row lets it get well ahead of another.
      let stretches = 1 + this.#below(2 * this.#options.groupSize);
      while (stretches-- > 0 && group.ready.length > 0 && this.#stepsLeft > 0) this.#runOneLane(group);
      if (group.ready.length > 0) continue;
      resident.splice(resident.indexOf(group), 1);
      if (this.#unstarted.length > 0) this.#admit(group.shared);
    }
    return resident.length === 0;
  }

  #admit(shared: SharedMemory): void {
    shared.reset();
    this.#resident.push({
      index: this.#takeAny(this.#unstarted),
      ready: upTo(this.#options.groupSize),
      waiting: [],
      shared,
      global: this.#global,
      constant: this.#constant,
      parameters: this.#parameters,
      clock: this.#options.clock,
    });
  }

  #start(group: Group, index: number): Lane {
    const { spareLanes, words, assigned, localBytes, entry } = this.#program;
    const lane = spareLanes.pop() ?? new Lane(words, new Scratch('local', localBytes));
    lane.assigned.set(assigned);
    lane.local.reset();
    lane.environment = group;
    lane.next = entry;
    lane.index = index;
    place(lane, TID, NTID, index, this.#shape.lanes);
    place(lane, CTAID, NCTAID, group.index, this.#shape.groups);
    return lane;
  }

  #runOneLane(group: Group): void {
    const chosen = this.#takeAny(group.ready);
    const lane = typeof chosen === 'number' ? this.#start(group, chosen) : chosen;
    try {
      const outcome = this.#run(lane);
      if (outcome === 'paused') group.ready.push(lane);
      else if (outcome === 'waiting') group.waiting.push(lane);
      else this.#program.spareLanes.push(lane);
      if (group.ready.length === 0 && group.waiting.length > 0) this.#release(group);
    } catch (cause) {
      const place = `group ${group.index}, lane ${lane.index}, ${this.#program.steps[lane.next - 1].source}`;
      throw new Error(`${(cause as Error).message} (${place})`, { cause });
    }
  }

  /**
   * Releases the lanes at a barrier. Hardware lets lanes meet at different barriers, but correct code here never does.
   */
  #release(group: Group): void {
    const { waiting } = group;
    const { next } = waiting[0];
    const arrived = waiting.reduce((count, lane) => count + (lane.next === next ? 1 : 0), 0);
    if (arrived < this.#options.groupSize) {
      const { source } = this.#program.steps[next - 1];
      throw new Error(`Divergent barrier: ${arrived} of ${this.#options.groupSize} lanes reached ${source}`);
    }
    group.shared.passBarrier();
    group.ready = waiting;
    group.waiting = [];
  }

  #run(lane: Lane): 'paused' | 'waiting' | 'ended' {
    const { steps } = this.#program;
    const { s32, assigned } = lane;
    const allowed = Math.min(this.#stepsLeft, MAX_STRETCH) | 0 || 1;
    let { next } = lane;
    let taken = 0;
    try {
      while (taken < allowed) {
        taken++;
        const step = steps[next++];
        const { kind, run, d, a, b, c } = step;
        if (!(assigned[a] & assigned[b] & assigned[c])) throw new Error('Read of an uninitialised register');
        if (kind === 'run') {
          if (run === MOVE) MOVE(lane, d, a, b, c);
          else if (run === WIDEN) WIDEN(lane, d, a, b, c);
          else if (run === ADD_64) ADD_64(lane, d, a, b, c);
          else if (run === ADD) ADD(lane, d, a, b, c);
          else if (run === MULTIPLY) MULTIPLY(lane, d, a, b, c);
          else if (run === IS_BELOW) IS_BELOW(lane, d, a, b, c);
          else if (run === NOT) NOT(lane, d, a, b, c);
          else run(lane, d, a, b, c);
          assigned[d] = 1;
        } else if (kind === 'jumpIf') {
          if (s32[a]) next = step.target;
        } else if (kind === 'jumpUnless') {
          if (!s32[a]) next = step.target;
        } else if (kind === 'pause') {
          if (this.#options.random() < 0.5) break;
        } else if (kind === 'barrier') {
          return 'waiting';
        } else if (kind === 'call') {
          lane.returns.push(next);
          next = step.target;
        } else if (lane.returns.length > 0) {
          next = lane.returns.pop()!;
        } else {
          return 'ended';
        }
      }
      return 'paused';
    } finally {
      lane.next = next;
      this.#stepsLeft -= taken;
    }
  }

  #below(limit: number): number {
    return (this.#options.random() * limit) | 0;
  }

  #takeAny<T>(items: T[]): T {
    const index = this.#below(items.length);
    const item = items[index];
    items[index] = items[items.length - 1];
    items.pop();
    return item;
  }
}

/** Sets the three slots of a position, and the three of the extent that it lies in. */
function place({ s32 }: Lane, position: number, size: number, index: number, extent: readonly number[]): void {
  for (let axis = 0; axis < 3; axis++) {
    s32[position + 2 * axis] = index % extent[axis];
    s32[size + 2 * axis] = extent[axis];
    index = (index / extent[axis]) | 0;
  }
}

function upTo(count: number): number[] {
  const numbers = [];
  for (let i = 0; i < count; i++) numbers.push(i);
  return numbers;
}
