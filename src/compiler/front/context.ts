import type { ErrorCode } from '../../base/errors.js';
import { overBudget } from '../../base/run-failure.js';
import { roundUp } from '../../schema/layout.js';
import { limitExceeded } from '../../schema/shape.js';
import type { Budget } from '../intrinsics.js';
import { Builder, type Label } from '../ir/builder.js';
import type { Space } from '../ir/machine.js';
import { constant, type RecordedOperands, type Scalar, type TypedFunction } from '../ir/typed.js';
import { sizeOfAll } from '../recorded.js';
import type { Captures } from '../source/closure.js';
import { compileError } from '../source/errors.js';
import type { Site } from '../source/locate.js';
import { always, checkFailure, fixedFailure, operandsToRecord, type FailureSite } from './failure.js';
import { isUsers, TRUSTED, type Mode } from './mode.js';
import type { Note, ReportError } from './references/notes.js';
import {
  fromHost,
  UNDEFINED,
  type Definite,
  type Holder,
  type LocalObject,
  type Place,
  type Position,
  type ProblemOf,
  type Shown,
  type Value,
} from './values.js';

/** A captured array's copy among the kernel's constants. */
export type Table = { readonly place: Place; readonly offset: number; readonly bytes: Uint8Array };

/** The compiler's own version of a built-in function. */
export type Builtin = (context: Context, args: Value[], self?: Value) => Value;

/** Built-in functions of the host, each with the compiler's version. */
export type Builtins = Iterable<[unknown, Builtin]>;

/** Compiles a call. */
type Inliner = (context: Context, callee: Value, args: Value[], self: Value) => Value;

/** A call of a sort's compare function, which began at the tick `since`. `onRead` is told of each array that it reads. */
interface Comparison {
  readonly since: number;
  readonly onRead: (array: Definite) => void;
}

/** The innermost `attempt` that is being compiled. */
export interface OpenAttempt {
  readonly budget: Budget;
  /** Compiles what it does at each iteration of a user's loop. */
  readonly onStep: (() => void) | undefined;
  /** The methods of its `Reporter`. */
  readonly onFailure: Value | undefined;
  readonly onLine: Value | undefined;
  /** The most words that any of its checks has recorded so far. */
  sharedWords: number;
}

/** The functions in `prelude/`, which stand for built-ins, and the helpers that they call. */
export const preludeFunctions = new WeakSet<object>();

export const LIMIT_BYTES = { local: 32 << 10, shared: 48 << 10, constant: 64 << 20 };
const MAX_VISITS = 400_000;

/** The state of one pass of the front end over a kernel. */
export class Context {
  readonly ir = new Builder();
  readonly #captures: Captures;
  readonly #inline: Inliner;
  mode = TRUSTED;
  /** The node being compiled, and the calls that led to it, innermost last. The first call has no site. */
  site!: Site;
  readonly callers: { site: Site; mode: Mode }[] = [];
  /** The tick at which the current phase began, or undefined between phases. */
  phaseStart: number | undefined;
  /** The number of the lane, in the current phase. */
  lane: Scalar | undefined;
  attempt: OpenAttempt | undefined;
  /** Whether any of the code uses the console. */
  logs = false;
  /** Counts the accesses that index a small array by a run-time value. A loop that adds to it is worth unrolling. */
  indexedAtRunTime = 0;
  /** The offset of the shared word through which one lane hands a value to its group. */
  broadcastOffset: number | undefined;
  comparison: Comparison | undefined;
  /** The `TemporaryHeap` of the current turn, if its type has one. */
  heap: LocalObject | undefined;
  /** Set in `givingUpAtErrors`, to end the current path where there would be a compile error. */
  insteadOfError: (() => void) | undefined;
  /** Checks that are right only once the whole kernel is translated. */
  readonly finalChecks: (() => void)[] = [];

  readonly failures: FailureSite[] = [];
  readonly functions: TypedFunction[] = [];
  readonly functionIndices = new Map<unknown, number>();
  readonly writtenSpaces = new Set<Space>();
  readonly readSpaces = new Set<Space>();
  /** The captured arrays that are indexed at run time. One that cannot be a table maps to undefined. */
  readonly tables = new Map<object, Table | undefined>();
  readonly usedBytes = { local: 0, shared: 0, constant: 0 };
  /** The local memory that does not count against the limit, since the code around a user's function took it. */
  libraryBytes = 0;
  peakLocalBytes = 0;
  laneStateBytes = 0;
  /** The root of the tree of positions, which is all that one pass over a kernel leaves for the next. */
  readonly firstPosition: Position;
  readonly notes: Note[] = [];
  /** The references that an assignment may have to move. */
  movable: Holder[] = [];
  /** Local memory below this offset stays allocated when a loop's body is compiled again. */
  #persistentLocalBytes = 0;
  #visits = 0;
  /** When the program last jumped to each label. */
  readonly #leftAt = new Map<number, number>();

  constructor(captures: Captures, firstPosition: Position, inline: Inliner) {
    this.#inline = inline;
    this.#captures = captures;
    this.firstPosition = firstPosition;
  }

  get captures(): Captures {
    return this.mode.captures ?? this.#captures;
  }

  /** Compiles a call. The inliner is reached through here because it depends on nearly all of its callers. */
  call(callee: Value, args: Value[], self: Value = UNDEFINED): Value {
    return this.#inline(this, callee, args, self);
  }

  /** Compiles a call of a function from `prelude/`, whose errors and failures point at the user's code. */
  callPrelude(fn: object, args: Value[]): Value {
    preludeFunctions.add(fn);
    return this.call(fromHost(fn), args);
  }

  /** Compiles a phase, and the barrier after it. */
  phase(build: () => void): void {
    const createdAt = (this.phaseStart = this.ir.tick());
    const { region } = this.ir.nest(build);
    this.phaseStart = this.lane = undefined;
    this.ir.emit({ kind: 'phase', createdAt, body: region.statements });
    this.ir.emit({ kind: 'barrier' });
  }

  /** Runs `build` with the mode and the site of the user's code that called into the library. */
  asCaller<T>(build: () => T): T {
    const caller = this.callers.findLast(({ mode }) => isUsers(mode));
    return this.within({ mode: caller?.mode, site: caller?.site }, build);
  }

  error(problem: string, remedy: string): never {
    this.insteadOfError?.();
    return this.deferredError()(problem, remedy);
  }

  /** Returns a function that reports an error at the current site, for a problem that is found only later. */
  deferredError(): ReportError {
    const [{ site }, { owner }, all] = [this, this.mode, this.callers.slice(1)];
    return (problem, remedy) => {
      // The library's own calls are no help to someone who is looking for a mistake in theirs.
      const nodes = [...all.map((caller) => caller.site.node), site.node];
      const shown = all.filter(({ mode }, i) => mode.owner === owner && ![site.node, nodes[i + 1]].includes(nodes[i]));
      throw compileError(site, problem, remedy, shown.map((caller) => caller.site).reverse());
    };
  }

  note(note: Note): void {
    this.notes.push(note);
    this.ir.emit({ kind: 'note', note });
  }

  /** Counts a unit of work, since inlining can grow a short program without bound. */
  visit(): void {
    if (++this.#visits <= MAX_VISITS) return;
    throw limitExceeded(
      `${this.mode.owner} is too large to compile: with every helper inlined at each call, it has over ` +
        `${MAX_VISITS} operations. Call large helpers from fewer places, for instance from a loop.`,
    );
  }

  /** Runs `build` without counting its work afterwards, since the size limit is per handler and a kernel holds many. */
  withOwnSizeLimit(build: () => void): void {
    const visits = this.#visits;
    try {
      build();
    } finally {
      this.#visits = visits;
    }
  }

  /** Runs `build` with other rules or at another node. */
  within<T>({ mode = this.mode, site = this.site }: { mode?: Mode; site?: Site }, build: () => T): T {
    const [outerMode, outerSite] = [this.mode, this.site];
    this.mode = mode;
    this.site = site;
    try {
      return build();
    } finally {
      this.mode = outerMode;
      this.site = outerSite;
    }
  }

  /** Fails the turn or the launch unless the condition holds. */
  check(condition: Scalar, code: ErrorCode, problem: string, remedy: string): void {
    this.checkValues(condition, always({ code, text: problem, remedy }));
  }

  /** The same for a problem that is worded with the values that it concerns. */
  checkValues(condition: Scalar, problemOf: ProblemOf, ...shown: Shown[]): void {
    if (!this.mode.checked || (condition.is === 'constant' && condition.value)) return;
    this.failUnless(condition, checkFailure(this.mode.owner, this.site, problemOf, shown), operandsToRecord(shown));
  }

  failUnless(condition: Scalar, site: FailureSite, operands?: RecordedOperands): void {
    const { attempt } = this;
    const words = attempt?.onFailure ? sizeOfAll(site.recorded) : 0;
    if (words > 0) attempt!.sharedWords = Math.max(attempt!.sharedWords, words);
    this.ir.emit({
      kind: 'check',
      condition,
      failure: this.failures.push(site),
      records: words > 0 ? operands : undefined,
    });
    if (condition.is === 'constant') this.ir.diverge();
  }

  /** Fails at run time on a path that has no value to go on with. In unchecked code that is a compile error. */
  fail(code: ErrorCode, problem: string, remedy: string): never {
    this.check(constant(false), code, problem, remedy);
    this.error(`Here ${problem}.`, remedy);
  }

  /** Emits a `break`, `continue` or `return`. */
  leave(label: Label): never {
    this.#leftAt.set(label.id, this.ir.tick());
    return this.ir.jump(label);
  }

  /** Whether any jump since a tick leaves a construct that was open at that tick. */
  hasLeftSince(tick: number): boolean {
    for (const [label, at] of this.#leftAt) if (label < tick && at > tick) return true;
    return false;
  }

  /** Wraps the builder of a loop's body, so that compiling the body again reuses the memory of its arrays. */
  reusingLocals<A extends unknown[]>(build: (...args: A) => void): (...args: A) => void {
    const { local, shared } = this.usedBytes;
    const { broadcastOffset } = this;
    const start = this.ir.ticks;
    return (...args) => {
      Object.assign(this.usedBytes, { local: Math.max(local, this.#persistentLocalBytes), shared });
      this.#forgetReferencesSince(start);
      this.broadcastOffset = broadcastOffset;
      build(...args);
    };
  }

  /** Runs `build`, and then takes back the local memory that it used. */
  withOwnLocals<T>(build: () => T): T {
    const [{ local }, persistent, start] = [this.usedBytes, this.#persistentLocalBytes, this.ir.ticks];
    const result = build();
    this.usedBytes.local = local;
    this.#persistentLocalBytes = persistent;
    this.#forgetReferencesSince(start);
    return result;
  }

  #forgetReferencesSince(tick: number): void {
    this.movable = this.movable.filter(({ createdAt }) => createdAt < tick);
  }

  /** Allocates local memory that stays allocated when an enclosing loop is compiled again. */
  reservePersistent(bytes: number): number {
    const offset = this.reserve('local', bytes);
    this.#persistentLocalBytes = this.usedBytes.local;
    return offset;
  }

  countStep(): void {
    const { budget, onStep } = this.attempt ?? {};
    if (this.mode.checked && budget && budget.steps < Infinity) {
      const text = overBudget(budget.owner, budget.steps);
      const site = fixedFailure({ ...text, message: budget.message ?? text.message }, this.site, budget.owner);
      this.ir.emit({ kind: 'step', failure: this.failures.push(site) });
    }
    if (isUsers(this.mode) && onStep) this.whileComparing(undefined, onStep);
  }

  whileComparing<T>(comparison: Comparison | undefined, build: () => T): T {
    const outer = this.comparison;
    this.comparison = comparison;
    try {
      return build();
    } finally {
      this.comparison = outer;
    }
  }

  /** Refuses a write from a sort's compare function to what existed before it was called. */
  requireWritable(createdAt: number): void {
    if (!this.comparison || createdAt > this.comparison.since) return;
    this.error(
      'A compare function cannot change anything outside it, or draw random numbers, since JavaScript does not define when it is called.',
      'Work that out before the sort.',
    );
  }

  /** Allocates memory in one of the kernel's own spaces, and returns its offset. */
  reserve(space: keyof typeof LIMIT_BYTES, bytes: number): number {
    const offset = roundUp(this.usedBytes[space], 8);
    this.usedBytes[space] = offset + bytes;
    this.peakLocalBytes = Math.max(this.peakLocalBytes, this.usedBytes.local);
    const needed = offset + bytes - (space === 'local' ? this.libraryBytes : 0);
    if (needed <= LIMIT_BYTES[space]) return offset;
    this.error(
      `The ${space} arrays here need ${needed} bytes, and the limit is ${LIMIT_BYTES[space]}.`,
      "Make fewer copies, and keep large arrays in an actor's state, or pass them to the kernel as parameters.",
    );
  }
}
