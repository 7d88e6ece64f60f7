import { operandsOf, walk, type OpStatement, type Scalar, type Statement } from '../../ir/typed.js';
import { UndoableMap } from '../undoable-map.js';
import { bigintResult } from './bigint-ops.js';
import { conditionResult, narrowOperands } from './conditions.js';
import { numberResult } from './number-ops.js';
import {
  ANY,
  ANY_BIGINT,
  ANY_NUMBER,
  clamp,
  EITHER,
  FALSE,
  integers,
  isEmpty,
  isWithin,
  rangeOfStorage,
  rangeOfValue,
  sameRange,
  TRUE,
  truth,
  union,
  widen,
  type BigintRange,
  type NumberRange,
  type Range,
} from './range.js';

export interface Ranges {
  /** Of temps and variables, by id. */
  readonly values: ReadonlyMap<number, Range>;
  /** Of each statement's operands, given the branches that lead to it. A statement that never runs has no entry. */
  readonly operands: ReadonlyMap<Statement, readonly Range[]>;
  /** The operation that gives each temp, where one does. */
  readonly definitions: ReadonlyMap<number, OpStatement>;
}

/** Interval analysis of a body in single assignment form. `cannotFail` holds the `canStillFail` tests that are false. */
export function analyseRanges(
  body: readonly Statement[],
  exact: ReadonlySet<number>,
  cannotFail: ReadonlySet<Statement>,
): Ranges {
  const analysis = new Analysis(exact, cannotFail);
  walk(body, (statement) => statement.kind === 'op' && analysis.definitions.set(statement.out.id, statement));
  analysis.run(body);
  return analysis;
}

/** How far back through `&&`, `||` and `!` a branch is followed. */
const MAX_CONDITION_DEPTH = 8;

class Analysis implements Ranges {
  readonly values = new Map<number, Range>();
  readonly operands = new Map<Statement, readonly Range[]>();
  readonly definitions = new Map<number, OpStatement>();
  readonly #exact: ReadonlySet<number>;
  readonly #cannotFail: ReadonlySet<Statement>;
  /** What the branches taken so far say about temps. */
  readonly #narrowed = new UndoableMap<number, Range>();
  readonly #overflowing = new Set<number>();
  readonly #jumpedTo = new Set<number>();
  /** The variables that carry values round each loop that is being analysed. */
  readonly #carriers = new Map<number, { changed: boolean }>();

  constructor(exact: ReadonlySet<number>, cannotFail: ReadonlySet<Statement>) {
    this.#exact = exact;
    this.#cannotFail = cannotFail;
  }

  /** Gives whether control can reach the end. */
  run(statements: readonly Statement[]): boolean {
    return statements.every((statement) => {
      const args = operandsOf(statement).map((operand) => this.#rangeOf(operand));
      this.operands.set(statement, args);
      return this.#step(statement, args);
    });
  }

  #rangeOf(value: Scalar): Range {
    if (value.is === 'constant') return rangeOfValue(value.value);
    return this.#narrowed.get(value.id) ?? this.values.get(value.id) ?? ANY[value.kind];
  }

  #step(statement: Statement, args: readonly Range[]): boolean {
    switch (statement.kind) {
      case 'if':
        return this.#branch(statement);
      case 'block':
      case 'phase':
        return this.#block(statement);
      case 'loop':
        this.#loop(statement.body);
        return false;
      case 'jump':
        this.#jumpedTo.add(statement.label);
        return false;
      case 'set':
        this.#assign(statement.variable.id, args[0]);
        break;
      case 'get':
        this.values.set(statement.out.id, this.values.get(statement.variable.id)!);
        break;
      case 'op':
        this.values.set(statement.out.id, this.#result(statement, args));
        break;
      case 'call':
        this.values.set(statement.out.id, ANY_NUMBER);
        break;
      case 'parameter':
        this.values.set(statement.out.id, rangeOfStorage(statement.storage));
        break;
      case 'load':
      case 'atomic':
        this.values.set(statement.out.id, rangeOfStorage(statement.access.storage));
    }
    return true;
  }

  #assign(id: number, range: Range): void {
    const before = this.values.get(id);
    const after = before ? union(before, range) : range;
    if (before && sameRange(before, after)) return;
    const loop = this.#carriers.get(id);
    if (loop) loop.changed = true;
    this.values.set(id, loop && before ? widen(before, after) : after);
  }

  #result(statement: OpStatement, args: readonly Range[]): Range {
    const { op, out } = statement;
    const [first, second] = statement.args;
    if (op === 'canStillFail') return this.#cannotFail.has(statement) ? FALSE : EITHER;
    if (op === 'fits')
      return first.is === 'temp' && this.#overflowing.has(first.id) && this.#exact.has(first.id) ? EITHER : TRUE;
    if (out.kind === 'boolean') return conditionResult(op, args, first === second);
    if (op === 'toNumber') return integers(Number(args[0].min), Number(args[0].max));
    if (out.kind === 'number') return numberResult(statement, args as NumberRange[]);

    const range = bigintResult(op, args as BigintRange[]);
    if (isWithin(range, ANY_BIGINT)) return range;
    this.#overflowing.add(out.id);
    // An exact result is checked before any use. Any other may have wrapped to anything.
    const checked = clamp(range, ANY_BIGINT.min, ANY_BIGINT.max);
    return this.#exact.has(out.id) && !isEmpty(checked) ? checked : ANY_BIGINT;
  }

  #branch(statement: Extract<Statement, { kind: 'if' }>): boolean {
    const mark = this.#narrowed.mark();
    const exits: [number, Range][][] = [];
    const [canBeTrue, canBeFalse] = [true, false].map((holds) => {
      const possible = this.#suppose(statement.condition, holds, 0);
      if (possible && this.run(holds ? statement.then : statement.else)) exits.push(this.#narrowed.since(mark));
      this.#narrowed.undo(mark);
      return possible;
    });
    this.operands.set(statement, [truth(canBeTrue, canBeFalse)]);
    if (exits.length === 1) for (const [id, range] of exits[0]) this.#narrowed.set(id, range);
    return exits.length > 0;
  }

  /** Records what follows from a condition's outcome. Gives whether that outcome is possible. */
  #suppose(condition: Scalar, holds: boolean, depth: number): boolean {
    if (condition.is === 'constant') return condition.value === holds;
    const known = this.#rangeOf(condition);
    if (known.min === known.max) return known.min === Number(holds);
    this.#narrowed.set(condition.id, holds ? TRUE : FALSE);
    const definition = this.definitions.get(condition.id);
    if (!definition || depth > MAX_CONDITION_DEPTH) return true;
    const { op, args } = definition;
    if (op === 'not') return this.#suppose(args[0], !holds, depth + 1);
    if (op === 'and' || op === 'or') {
      return holds !== (op === 'and') || args.every((arg) => this.#suppose(arg, holds, depth + 1));
    }
    if (op === 'fits' || op === 'canStillFail') return true;
    const narrowed = narrowOperands(
      op,
      holds,
      args.map((arg) => this.#rangeOf(arg)),
    );
    args.forEach((arg, i) => arg.is === 'temp' && this.#narrowed.set(arg.id, narrowed[i]));
    return !narrowed.some(isEmpty);
  }

  #block(statement: Statement & { body: Statement[] }): boolean {
    const mark = this.#narrowed.mark();
    const completes = this.run(statement.body);
    if (statement.kind !== 'phase' && !this.#jumpedTo.has((statement as { label: number }).label)) return completes;
    this.#narrowed.undo(mark);
    return true;
  }

  /** Variables keep their ranges between visits, so an inner loop that has settled costs one pass the next time. */
  #loop(body: readonly Statement[]): void {
    const loop = { changed: true };
    const end = body.findIndex((statement) => statement.kind !== 'get');
    const carriers = body.slice(0, end).map((statement) => (statement as Statement & { kind: 'get' }).variable.id);
    for (const id of carriers) this.#carriers.set(id, loop);
    const mark = this.#narrowed.mark();
    while (loop.changed) {
      loop.changed = false;
      this.run(body);
      this.#narrowed.undo(mark);
    }
    for (const id of carriers) this.#carriers.delete(id);
  }
}
