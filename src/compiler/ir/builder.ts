import { STORAGE } from '../../schema/storage.js';
import { SCALAR_WORDS } from '../recorded.js';
import { constant } from './typed.js';
import type { Access, Kind, Op, Scalar, Statement, Temp, Variable } from './typed.js';

/** Thrown where control cannot go on, and caught by the construct around it. So dead code is never compiled. */
const DIVERGED = Symbol('diverged');

export interface Label {
  readonly id: number;
  used: boolean;
}

/** A list of statements. It is open while it is being built, and then all that it holds so far is sure to have run. */
export interface Region {
  readonly statements: Statement[];
  open: boolean;
  /** Set when its statements were moved into another region, because they run unconditionally. */
  mergedInto?: Region;
  /** Set on the body of a block. */
  block?: { readonly end: Label; readonly outer: Region };
}

interface OpenLoop {
  readonly label: number;
  /** Set when the body has to be compiled again, as when a variable takes a new form after the loop has read it. */
  stale: boolean;
  /** Set when the body has read an array that has no elements so far, but may have by the next iteration. */
  awaitsElements?: boolean;
}

const BOOLEAN_OPS = new Set<Op>(['lt', 'le', 'eq', 'isInteger', 'fits', 'not', 'canStillFail']);

/** Writes structured statements in program order. */
export class Builder {
  region: Region = { statements: [], open: true };
  /** Outermost first. */
  loops: OpenLoop[] = [];
  /** A counter that gives ids, labels and creation times, so any two of those can be compared for order. */
  ticks: number;

  /** A pass that adds to a kernel starts from its `idCount`. */
  constructor(ticks = 0) {
    this.ticks = ticks;
  }

  tick(): number {
    return this.ticks++;
  }

  emit(statement: Statement): void {
    this.region.statements.push(statement);
  }

  temp(kind: Kind): Temp {
    return { is: 'temp', kind, id: this.tick() };
  }

  variable(kind: Kind, createdAt = this.tick()): Variable {
    return { kind, id: this.tick(), createdAt };
  }

  op(op: Op, args: readonly Scalar[] = [], flags?: { fast: boolean; wraps: boolean }): Temp {
    const out = this.temp(resultKind(op, args));
    this.emit({ kind: 'op', op, out, args, fast: flags?.fast, wraps: flags?.wraps });
    return out;
  }

  not(value: Scalar): Scalar {
    return value.is === 'constant' ? constant(!value.value) : this.op('not', [value]);
  }

  all(...conditions: Scalar[]): Scalar {
    return conditions.reduce((a, b) => {
      if (a.is === 'constant') return a.value ? b : a;
      if (b.is === 'constant') return b.value ? a : b;
      return this.op('and', [a, b]);
    });
  }

  get(variable: Variable): Temp {
    const out = this.temp(variable.kind);
    this.emit({ kind: 'get', out, variable });
    return out;
  }

  load(access: Access): Temp {
    const out = this.temp(STORAGE[access.storage].kind);
    this.emit({ kind: 'load', out, access });
    return out;
  }

  set(variable: Variable, value: Scalar): void {
    this.emit({ kind: 'set', variable, value });
  }

  diverge(): never {
    throw DIVERGED;
  }

  jump(label: Label): never {
    label.used = true;
    this.emit({ kind: 'jump', label: label.id });
    this.diverge();
  }

  /** Runs `build`, and returns whether control reaches the end of what it emits. */
  completes(build: () => void): boolean {
    try {
      build();
      return true;
    } catch (signal) {
      if (signal !== DIVERGED) throw signal;
      return false;
    }
  }

  /** Builds statements into a new region, which the caller then places. */
  nest(build: () => void): { region: Region; completes: boolean } {
    const outer = this.region;
    const region = (this.region = { statements: [], open: true } as Region);
    const completes = this.completes(build);
    region.open = false;
    this.region = outer;
    return { region, completes };
  }

  /** For a pass over finished code: the statements that `replace` emits in place of these. */
  rewrite(body: readonly Statement[], replace: (statement: Statement) => void): Statement[] {
    const outer = this.region;
    const { statements } = (this.region = { statements: [], open: true });
    for (const statement of body) replace(statement);
    this.region = outer;
    return statements;
  }

  /** Appends a region's statements to the current region, for code that always runs. */
  merge(region: Region): void {
    for (const statement of region.statements) this.emit(statement);
    region.mergedInto = this.region;
  }

  branch(condition: Scalar, then: () => void, otherwise: () => void = () => {}): void {
    if (condition.is === 'constant') return condition.value ? then() : otherwise();
    const [yes, no] = [this.nest(then), this.nest(otherwise)];
    this.emit({ kind: 'if', condition, then: yes.region.statements, else: no.region.statements });
    if (!yes.completes && !no.completes) this.diverge();
  }

  /** Runs the case that the selector names, by a binary search. `cases` are ascending, or else are a count. */
  dispatch(selector: Scalar, cases: number | readonly number[], build: (index: number) => void): void {
    const list = typeof cases === 'number' ? [...Array(cases).keys()] : cases;
    const search = (first: number, end: number): void => {
      if (end - first === 1) return build(list[first]);
      const middle = (first + end) >>> 1;
      const below = this.op('lt', [selector, constant(list[middle])]);
      this.branch(
        below,
        () => search(first, middle),
        () => search(middle, end),
      );
    };
    search(0, list.length);
  }

  /** Emits a block. A jump to its label leaves it. */
  block(build: (end: Label) => void): void {
    const label = { id: this.tick(), used: false };
    const outer = this.region;
    const { region, completes } = this.nest(() => {
      this.region.block = { end: label, outer };
      build(label);
    });
    if (label.used) return this.emit({ kind: 'block', label: label.id, body: region.statements });
    this.merge(region);
    if (!completes) this.diverge();
  }

  /** Emits a loop, which repeats until a jump to `end`. `build` is called again if it marks the loop stale. */
  loop(build: (end: Label) => void): void {
    this.block((end) => {
      for (;;) {
        const loop = { label: this.tick(), stale: false };
        this.loops.push(loop);
        const { region } = this.nest(() => {
          build(end);
          this.jump({ id: loop.label, used: true });
        });
        this.loops.pop();
        if (loop.stale) continue;
        this.emit({ kind: 'loop', label: loop.label, body: region.statements });
        this.diverge();
      }
    });
  }

  /** Emits a loop over the whole numbers below `count`. */
  repeat(count: Scalar, build: (index: Scalar, end: Label) => void): void {
    const counter = this.variable('number');
    this.set(counter, constant(0));
    this.loop((end) => {
      const index = this.get(counter);
      this.branch(this.not(this.op('lt', [index, count])), () => this.jump(end));
      build(index, end);
      this.set(counter, this.op('add', [index, constant(1)]));
    });
  }

  /** Whether the statements being built lie in a region through nothing but blocks that no jump has left so far. */
  continues(region: Region): boolean {
    let current = this.region;
    while (current !== rootOf(region) && current.block && !current.block.end.used) current = current.block.outer;
    return current === rootOf(region);
  }

  /** The outermost open loop that began after the first tick, and before the second if there is one. */
  loopBetween(after: number, before = Infinity): OpenLoop | undefined {
    return this.loops.find((loop) => after < loop.label && loop.label < before);
  }
}

/** The words in which a number or a bigint is recorded for the host. */
export const wordsOfScalar = (ir: Builder, op: 'rawWord' | 'exactWord', value: Scalar): Scalar[] =>
  Array.from({ length: SCALAR_WORDS }, (_, part) => ir.op(op, [value, constant(part)]));

/** The region that a region's statements have become part of. */
export function rootOf(region: Region): Region {
  while (region.mergedInto) region = region.mergedInto;
  return region;
}

function resultKind(op: Op, args: readonly Scalar[]): Kind {
  if (BOOLEAN_OPS.has(op)) return 'boolean';
  if (op === 'toBigint') return 'bigint';
  return op === 'toNumber' || op === 'rawWord' || op === 'exactWord' || args.length === 0 ? 'number' : args[0].kind;
}
