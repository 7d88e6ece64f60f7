// Intervals alone find no bound for `count++` or `sum += x` in a loop. A bound on how often the loop repeats gives one.

import { walk, type Scalar, type Statement, type Temp } from '../../ir/typed.js';
import { getOrAdd } from '../../maps.js';
import { runsInF32, wrapsAt32Bits } from './number-ops.js';
import { ANY_NUMBER, fits32Bits, integers, isSafeIntegers, union, type NumberRange, type Ranges } from './range.js';

type Loop = Statement & { body: Statement[] };
type Get = Extract<Statement, { kind: 'get' }>;
type Assignment = Extract<Statement, { kind: 'set' }>;

const UNCHANGED = integers(0, 0);
/** The deepest chain of operations that is followed, which keeps the search well inside the stack. */
const MAX_DEPTH = 500;

const hull = (ranges: readonly NumberRange[]): NumberRange => ranges.reduce((a, b) => union(a, b) as NumberRange);

function sum(a: NumberRange | undefined, b: NumberRange | undefined): NumberRange | undefined {
  const total = a && b && isSafeIntegers(a) && isSafeIntegers(b) ? integers(a.min + b.min, a.max + b.max) : undefined;
  return total && isSafeIntegers(total) ? total : undefined;
}

/** The reads that start a loop, of its carriers: the variables that take values from one iteration to the next. */
export function carriersOf({ body }: Loop): Get[] {
  const end = body.findIndex((statement) => statement.kind !== 'get');
  return body.slice(0, end) as Get[];
}

/**
 * Finds integer bounds for each carrier, by its id. One that may hold anything else is left out. The bounds take each
 * addition to be exact, so they are proven only once an analysis that assumes them finds them again.
 */
export function boundCarriers(body: readonly Statement[], ranges: Ranges): Map<number, NumberRange> {
  const changes = new Changes(body, ranges);
  const bounds = new Map<number, NumberRange>();
  for (const carrier of changes.carriers.keys()) {
    const assigned = changes.assignmentsOf(carrier).map((set) => changes.rangeOf(set));
    const all = hull(assigned);
    if (!all.integer || all.nan) continue;
    const outer = changes.fromOuter.get(carrier);
    const { min, max } =
      sum(assigned[0], changes.overLoop(carrier)) ?? (outer && sum(bounds.get(outer.carrier), outer.change)) ?? all;
    const bound = integers(Math.max(min, all.min), Math.min(max, all.max));
    if (!isSafeIntegers(bound)) continue;
    // Converting a 64-bit sum to a float at each iteration costs more than keeping it as one.
    const mayBeWide = !fits32Bits(integers(bound.min, bound.max + 1));
    if (isSafeIntegers(all) || !mayBeWide || !changes.feedsFloats(carrier)) bounds.set(carrier, bound);
  }
  return bounds;
}

/** Finds by how much integers change in loops. Each method returns undefined where it finds no bound. */
class Changes {
  /** The carriers of numbers, by the ids of their variables. Those of outer loops come first. */
  readonly carriers = new Map<number, { loop: Loop; head: Temp }>();
  /** For a carrier of an inner loop that continues one of an outer loop: how far it can be from that. */
  readonly fromOuter = new Map<number, { carrier: number; change: NumberRange }>();
  readonly #ranges: Ranges;
  /** The assignments of each variable in program order, so a carrier's first is the one before its loop. */
  readonly #assignments = new Map<number, Assignment[]>();
  /** The variable that a temp is read from. */
  readonly #sources = new Map<number, number>();
  readonly #known = new Map<string, NumberRange | undefined>();
  #depth = 0;

  constructor(body: readonly Statement[], ranges: Ranges) {
    this.#ranges = ranges;
    walk(body, (statement) => {
      if (!ranges.operandsOf(statement)) return;
      if (statement.kind === 'get') this.#sources.set(statement.out.id, statement.variable.id);
      if (statement.kind === 'set') getOrAdd(this.#assignments, statement.variable.id, () => []).push(statement);
      if (statement.kind !== 'loop') return;
      for (const { variable, out } of carriersOf(statement)) {
        if (variable.kind === 'number') this.carriers.set(variable.id, { loop: statement, head: out });
      }
    });
  }

  assignmentsOf(variable: number): Assignment[] {
    return this.#assignments.get(variable)!;
  }

  rangeOf(assignment: Assignment): NumberRange {
    return this.#ranges.operandsOf(assignment)![0] as NumberRange;
  }

  /** How much a carrier can change from before its loop to the start of any iteration. */
  overLoop(carrier: number): NumberRange | undefined {
    const step = this.#perIteration(carrier);
    if (!step) return undefined;
    const repeats = this.#repeats(this.carriers.get(carrier)!.loop);
    const [min, max] = [step.min < 0 ? step.min * repeats : 0, step.max > 0 ? step.max * repeats : 0];
    return sum(UNCHANGED, integers(min, max));
  }

  /** Whether a carrier's loop computes fractions from it. */
  feedsFloats(carrier: number): boolean {
    const { loop, head } = this.carriers.get(carrier)!;
    let feeds = false;
    walk(loop.body, (statement) => {
      if (statement.kind !== 'op' || statement.out.kind !== 'number') return;
      const range = this.#ranges.values[statement.out.id] as NumberRange | undefined;
      feeds ||= range?.integer === false && statement.args.some((arg) => this.#from(head, arg));
    });
    return feeds;
  }

  #isSafe({ id }: Temp): boolean {
    return isSafeIntegers((this.#ranges.values[id] as NumberRange | undefined) ?? ANY_NUMBER);
  }

  #perIteration(carrier: number): NumberRange | undefined {
    return this.#fromAll(this.carriers.get(carrier)!.head, this.assignmentsOf(carrier).slice(1));
  }

  /** How often a loop can go back to its start, going by the carriers that always move one way within a bound. */
  #repeats(loop: Loop): number {
    const limits = carriersOf(loop).map(({ variable: { id }, out }) => {
      const step = this.carriers.has(id) && this.#isSafe(out) ? this.#perIteration(id) : undefined;
      if (!step || (step.min <= 0 && step.max >= 0)) return Infinity;
      const [first, ...later] = this.assignmentsOf(id).map((set) => this.rangeOf(set));
      const last = hull(later);
      return Math.ceil(step.min > 0 ? (last.max - first.min) / step.min : (last.min - first.max) / step.max);
    });
    return Math.max(0, Math.min(...limits));
  }

  #fromAll(base: Temp, assignments: readonly Assignment[]): NumberRange | undefined {
    const changes = assignments.map(({ value }) => this.#from(base, value));
    return changes.length > 0 && changes.every((change) => change !== undefined) ? hull(changes) : undefined;
  }

  /** `value - base`, if additions and subtractions lead from the one to the other. */
  #from(base: Temp, value: Scalar): NumberRange | undefined {
    if (value.is === 'constant' || value.kind !== 'number' || this.#depth > MAX_DEPTH) return undefined;
    if (value.id === base.id) return UNCHANGED;
    if (this.#isSafe(base) && !this.#isSafe(value)) return undefined;
    const key = `${base.id} ${value.id}`;
    if (!this.#known.has(key)) {
      // A search that comes round a loop to the same question finds nothing.
      this.#known.set(key, undefined);
      this.#depth++;
      this.#known.set(key, this.#search(base, value));
      this.#depth--;
    }
    return this.#known.get(key);
  }

  #search(base: Temp, value: Temp): NumberRange | undefined {
    const variable = this.#sources.get(value.id);
    if (variable !== undefined) {
      const assignments = this.assignmentsOf(variable);
      if (!this.carriers.has(variable)) return this.#fromAll(base, assignments);
      const onEntry = this.#from(base, assignments[0].value);
      const change = onEntry && sum(onEntry, this.overLoop(variable));
      if (change) this.fromOuter.set(variable, { carrier: this.#sources.get(base.id)!, change });
      return change;
    }
    const definition = this.#ranges.definitions.get(value.id);
    const args = definition && (this.#ranges.operandsOf(definition) as NumberRange[] | undefined);
    if (!args || runsInF32(definition, args) || wrapsAt32Bits(definition, args)) return undefined;
    const [a, b] = definition.args;
    if (definition.op === 'assume') return this.#from(base, a);
    if (definition.op === 'add') return sum(this.#from(base, a), args[1]) ?? sum(this.#from(base, b), args[0]);
    if (definition.op !== 'sub') return undefined;
    return sum(this.#from(base, a), { ...args[1], min: -args[1].max, max: -args[1].min });
  }
}
