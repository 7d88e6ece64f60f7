import type { OpStatement, Scalar, Statement } from '../../ir/typed.js';
import { findPastLastFailure } from '../late-failures.js';
import { bigintResult } from './bigint-ops.js';
import { conditionResult, narrowOperands } from './conditions.js';
import { Join } from './join.js';
import { boundCarriers, carriersOf } from './loop-bounds.js';
import { Narrowed } from './narrowed.js';
import { numberResult, runsInF32 } from './number-ops.js';
import {
  ANY,
  ANY_BIGINT,
  ANY_NUMBER,
  canBeNaN,
  clamp,
  EITHER,
  FALSE,
  fits32Bits,
  integers,
  intersection,
  isEmpty,
  isSafeIntegers,
  isWithin,
  numberRange,
  rangeOfStorage,
  rangeOfValue,
  sameRange,
  TRUE,
  truth,
  union,
  widen,
} from './range.js';
import type { BigintRange, NumberRange, Range, Ranges } from './range.js';
import { stepsOf, type Path, type Step, type Steps } from './steps.js';

/** What one round of analysis finds and the next assumes, so that it can find more. */
interface Assumptions {
  /** The `canStillFail` tests that are false. */
  readonly cannotFail: ReadonlySet<Statement>;
  /** The bounds of loop-carried variables, by id. */
  readonly bounds: ReadonlyMap<number, NumberRange>;
}

type Labelled = Extract<Statement, { label: number }>;

/** The most rounds of analysis. Bounding a counter takes one, and bounding a sum of that counter takes another. */
const MAX_ROUNDS = 4;

/** Interval analysis of a body in single assignment form. Returns the last round that confirmed all that it assumed. */
export function analyseRanges(body: readonly Statement[], exact: ReadonlySet<number>, idCount: number): Ranges {
  const steps = stepsOf(body);
  let assumed: Assumptions = { cannotFail: new Set(), bounds: new Map() };
  let sound: Ranges | undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const ranges = new Analysis(steps, exact, assumed, idCount);
    ranges.run(steps.path);
    const found = { cannotFail: findPastLastFailure(body, ranges), bounds: boundCarriers(body, ranges) };
    // A finding can be lost again, as when a narrower operand changes what `fastMath` or `unchecked` makes of it.
    const confirmed = confirmedBy(found, assumed);
    if (sizeOf(confirmed) < sizeOf(assumed)) {
      assumed = confirmed;
      continue;
    }
    sound = ranges;
    const gains = [...found.bounds].some(([id, bound]) => isGain(ranges.values[id] as NumberRange, bound));
    if (!gains && found.cannotFail.size === assumed.cannotFail.size) break;
    assumed = found;
  }
  return sound!;
}

const confirmedBy = (found: Assumptions, { cannotFail, bounds }: Assumptions): Assumptions => ({
  cannotFail: new Set([...cannotFail].filter((test) => found.cannotFail.has(test))),
  bounds: new Map([...bounds].filter(([id, bound]) => isWithin(found.bounds.get(id) ?? ANY_NUMBER, bound))),
});

const sizeOf = ({ cannotFail, bounds }: Assumptions): number => cannotFail.size + bounds.size;

/** Whether a bound on a loop-carried variable is worth another round. One that fits 32 bits already gains nothing. */
const isGain = (range: NumberRange, bound: NumberRange): boolean => !fits32Bits(range) && !isWithin(range, bound);

/** How far back through `&&`, `||` and `!` a branch is followed. */
const MAX_CONDITION_DEPTH = 8;

class Analysis implements Ranges {
  readonly values: (Range | undefined)[];
  readonly definitions: ReadonlyMap<number, OpStatement>;
  readonly #exact: ReadonlySet<number>;
  readonly #assumed: Assumptions;
  readonly #positions: Steps['positions'];
  /** By a statement's position, the ranges that its operands had at the last visit. */
  readonly #operands: (Range[] | undefined)[];
  readonly #narrowed: Narrowed;
  readonly #overflowing = new Set<number>();
  /** The end of each block, by its label. */
  readonly #blockEnds = new Map<number, Join>();
  /** By the id of a boolean that paths set before they meet, as for `a && f()`: the paths on which it has each value. */
  readonly #pathsWhere = new Map<number, (holds: boolean) => Join>();
  /** The variables that carry values round each loop that is being analysed. */
  readonly #carriers = new Map<number, { changed: boolean }>();

  constructor({ definitions, positions }: Steps, exact: ReadonlySet<number>, assumed: Assumptions, idCount: number) {
    this.values = new Array(idCount);
    this.definitions = definitions;
    this.#exact = exact;
    this.#assumed = assumed;
    this.#positions = positions;
    this.#operands = new Array(positions.size);
    this.#narrowed = new Narrowed(idCount);
  }

  operandsOf(statement: Statement): readonly Range[] | undefined {
    return this.#operands[this.#positions.get(statement)!];
  }

  /** Analyses a path. If control reaches its end, it is added to `end`. */
  run(path: Path, end?: Join): void {
    const { steps } = path;
    for (let i = 0; i < steps.length; i++) {
      const step = steps[i];
      const hasChanged = this.#readOperands(step);
      if (step.kind === 'jump') return this.#arrive(this.#blockEnds.get((step.statement as Labelled).label), path);
      if (!this.#step(step, hasChanged)) return;
    }
    this.#arrive(end, path);
  }

  /** Notes the ranges of a statement's operands, and returns whether they differ from those of its last visit. */
  #readOperands({ position, operands, constants }: Step): boolean {
    let hasChanged = this.#operands[position] === undefined;
    const args = (this.#operands[position] ??= new Array(operands.length));
    for (let i = 0; i < operands.length; i++) {
      const range = constants[i] ?? this.#rangeOf(operands[i]);
      hasChanged ||= !sameRange(range, args[i]);
      args[i] = range;
    }
    return hasChanged;
  }

  #rangeOf(value: Scalar): Range {
    if (value.is === 'constant') return rangeOfValue(value.value);
    return this.#narrowed.get(value.id) ?? this.values[value.id] ?? ANY[value.kind];
  }

  /** Analyses one statement, and returns whether control can go on. */
  #step(step: Step, hasChanged: boolean): boolean {
    const { statement, paths } = step;
    const args = this.#operands[step.position]!;
    switch (statement.kind) {
      case 'op':
        // A test also depends on what is known of the values that its operands were made from.
        if (hasChanged || statement.out.kind === 'boolean')
          this.values[statement.out.id] = this.#result(statement, args);
        break;
      case 'set':
        if (hasChanged) this.#assign(statement.variable.id, args[0]);
        break;
      case 'get': {
        const { out, variable } = statement;
        this.values[out.id] = this.values[variable.id];
        if (variable.kind === 'boolean' && this.#pathsWhere.has(variable.id))
          this.#pathsWhere.set(out.id, this.#pathsWhere.get(variable.id)!);
        break;
      }
      case 'if':
        return this.#branch(statement.condition, paths, args);
      case 'block':
        return this.#block(statement.label, paths[0]);
      case 'loop':
        this.#loop(statement, paths[0]);
        return false;
      case 'phase':
        this.#runApart(paths[0]);
        break;
      case 'call':
        this.values[statement.out.id] = ANY_NUMBER;
        break;
      case 'parameter':
        this.values[statement.out.id] ??= rangeOfStorage(statement.storage);
        break;
      case 'load':
      case 'atomic':
        this.values[statement.out.id] ??= rangeOfStorage(statement.access.storage);
    }
    return true;
  }

  /** Analyses a path whose facts end with it. */
  #runApart(path: Path): void {
    const mark = this.#narrowed.mark();
    this.run(path);
    this.#narrowed.undo(mark);
  }

  #assign(id: number, range: Range): void {
    const [before, bound] = [this.values[id], this.#assumed.bounds.get(id)];
    const joined = before ? union(before, range) : range;
    // A carrier with a bound takes all of it at once, so its loop settles sooner.
    const after = bound ? numberRange(bound.min, bound.max, { ...(joined as NumberRange), single: false }) : joined;
    if (before && sameRange(before, after)) return;
    const loop = this.#carriers.get(id);
    if (loop) loop.changed = true;
    this.values[id] = loop && before && !bound ? widen(before, after) : after;
  }

  #result(statement: OpStatement, args: readonly Range[]): Range {
    const { op, out } = statement;
    const [first, second] = statement.args;
    if (op === 'canStillFail') return this.#assumed.cannotFail.has(statement) ? FALSE : EITHER;
    if (op === 'fits')
      return first.is === 'temp' && this.#overflowing.has(first.id) && this.#exact.has(first.id) ? EITHER : TRUE;
    if (op === 'lt' && first.kind === 'number' && !canBeNaN(args[0]) && this.#isClampedBelow(first, second))
      return TRUE;
    if (out.kind === 'boolean') return conditionResult(op, args, first === second);
    if (op === 'toNumber') return integers(Number(args[0].min), Number(args[0].max));
    if (out.kind === 'number') {
      const range = numberResult(statement, args as NumberRange[]);
      const isNatural = op === 'sub' && !statement.wraps && isSafeIntegers(range) && this.#isAtMost(second, first);
      return isNatural ? clamp(range, 0, Math.max(0, range.max)) : range;
    }

    const range = bigintResult(op, args as BigintRange[]);
    if (isWithin(range, ANY_BIGINT)) return range;
    this.#overflowing.add(out.id);
    // An exact result is checked before any use. Any other may have wrapped to anything.
    const checked = clamp(range, ANY_BIGINT.min, ANY_BIGINT.max);
    return this.#exact.has(out.id) && !isEmpty(checked) ? checked : ANY_BIGINT;
  }

  /** Whether one number is the least of another and something else, as `taken` is in `left -= taken`. */
  #isAtMost(low: Scalar, high: Scalar): boolean {
    const definition = this.#definitionOf(low);
    return definition?.op === 'min' && definition.args.includes(high);
  }

  /** Whether `low` is `Math.min(x, high - 1)`, as an index is that is clamped to an array. */
  #isClampedBelow(low: Scalar, high: Scalar): boolean {
    const definition = this.#definitionOf(low);
    if (definition?.op !== 'min') return false;
    return definition.args.some((arg) => {
      const bound = this.#definitionOf(arg);
      if (bound?.op !== 'sub' || bound.args[0] !== high) return false;
      const [whole, step] = bound.args.map((each) => this.#rangeOf(each) as NumberRange);
      // Where the difference may wrap or be rounded to an f32, it need not be less.
      return (
        [whole, step].every(fits32Bits) && step.min > 0 && whole.min >= step.max && !runsInF32(bound, [whole, step])
      );
    });
  }

  #definitionOf(value: Scalar): OpStatement | undefined {
    return value.is === 'temp' ? this.definitions.get(value.id) : undefined;
  }

  /** It leaves in `args` the outcomes that the condition can have. */
  #branch(condition: Scalar, paths: readonly Path[], args: Range[]): boolean {
    const end = new Join(this.#narrowed);
    const canBeTrue = this.#runIf(condition, true, paths[0], end);
    args[0] = truth(canBeTrue, this.#runIf(condition, false, paths[1], end));
    return this.#goOnFrom(end);
  }

  /** Analyses one arm of a branch, and returns whether it can be taken. */
  #runIf(condition: Scalar, holds: boolean, path: Path, end: Join): boolean {
    const isPossible = this.#suppose(condition, holds, 0);
    if (isPossible) this.run(path, end);
    end.rewind();
    return isPossible;
  }

  #block(label: number, path: Path): boolean {
    const end = new Join(this.#narrowed);
    this.#blockEnds.set(label, end);
    this.run(path, end);
    end.rewind();
    return this.#goOnFrom(end);
  }

  /** Adds a path to a join, with what follows from either value of each boolean that the path sets last. */
  #arrive(join: Join | undefined, { lastFlags }: Path): void {
    if (!join) return;
    join.arrive();
    for (const { variable, value } of lastFlags) {
      const where = (holds: boolean): Join => join.where(variable.id, holds);
      this.#pathsWhere.set(variable.id, where);
      const mark = this.#narrowed.mark();
      for (const holds of [false, true]) {
        if (this.#suppose(value, holds, 0)) where(holds).arrive();
        this.#narrowed.undo(mark);
      }
    }
  }

  /** Records what holds on all the paths of a join. Returns whether it has any. */
  #goOnFrom({ ids, ranges }: Join): boolean {
    if (!ids) return false;
    for (let i = 0; i < ids.length; i++) {
      const known = this.#narrowed.get(ids[i]) ?? this.values[ids[i]] ?? ANY_NUMBER;
      if (sameRange(known, ranges[i])) continue;
      const range = intersection(known, ranges[i]);
      if (!isEmpty(range) && !sameRange(range, known)) this.#narrowed.set(ids[i], range);
    }
    return true;
  }

  /** Records what follows from a condition's outcome. Returns whether that outcome is possible. */
  #suppose(condition: Scalar, holds: boolean, depth: number): boolean {
    if (condition.is === 'constant') return condition.value === holds;
    const known = this.#rangeOf(condition);
    if (known.min === known.max) return known.min === Number(holds);
    this.#narrowed.set(condition.id, holds ? TRUE : FALSE);
    const paths = this.#pathsWhere.get(condition.id);
    if (paths) return this.#goOnFrom(paths(holds));
    const definition = this.definitions.get(condition.id);
    if (!definition || depth > MAX_CONDITION_DEPTH) return true;
    const { op, args } = definition;
    if (op === 'not') return this.#suppose(args[0], !holds, depth + 1);
    if (op === 'and' || op === 'or') {
      return holds !== (op === 'and') || args.every((arg) => this.#suppose(arg, holds, depth + 1));
    }
    if (op === 'fits' || op === 'canStillFail') return true;
    const before = args.map((arg) => this.#rangeOf(arg));
    const narrowed = narrowOperands(op, holds, before);
    args.forEach((arg, i) => arg.is === 'temp' && this.#narrowed.set(arg.id, narrowed[i]));
    return !narrowed.some(isEmpty);
  }

  /** Analyses a loop to a fixed point. Variables keep their ranges, so a settled inner loop takes one pass. */
  #loop(statement: Statement & { body: Statement[] }, path: Path): void {
    const loop = { changed: true };
    const carriers = carriersOf(statement).map(({ variable }) => variable.id);
    for (const id of carriers) this.#carriers.set(id, loop);
    while (loop.changed) {
      loop.changed = false;
      this.#runApart(path);
    }
    for (const id of carriers) this.#carriers.delete(id);
  }
}
