// Variables and fields, whose values can differ in form from one path to another, and the objects made of them.

import { isSameType, typeName } from '../../schema/shape.js';
import { rootOf, type Region } from '../ir/builder.js';
import { constant, MAX_BIGINT, MIN_BIGINT, type Kind, type Scalar, type Variable } from '../ir/typed.js';
import type { Context } from './context.js';
import type { Refusal } from './mode.js';
import { follow, makeHolder, noteUse } from './references/holders.js';
import { NOT_KEPT } from './references/stale.js';
import { formsOf, holderOf, isNullish, isScalar, isTarget } from './values.js';
import type { Cell, Definite, Holder, Host, Leaves, LocalObject, Place, Text, Value } from './values.js';

/** One form that a cell's value can take, with the variables that hold its run-time parts. */
type Form =
  | { readonly is: 'scalar'; readonly variable: Variable }
  | { readonly is: 'text'; readonly shape: Text['shape']; readonly words: readonly Variable[] }
  | {
      readonly is: 'place';
      like: Place;
      readonly parts: Parts;
      readonly displaced: boolean;
      readonly position?: Variable;
    }
  | { readonly is: 'copy'; readonly fields: Map<string, Cell>; readonly isArray: boolean; readonly members?: object }
  | { readonly is: 'fixed'; value: Definite };
type Parts = readonly [offset: Variable, index: Variable, length: Variable];

/**
 * - `variable`: a loop's iterations all use the same variables for the objects that they make. So one that has to
 *   outlive its iteration is copied field by field and frozen, which no program can tell from sharing it.
 * - `result`: written once on each path into a join, and read after it.
 */
type CellRole = 'variable' | 'result';

/** What a number is for, where that bounds it. */
export type SlotUse = 'selector' | 'word' | 'address';

/** Where a cell keeps its variables: in registers, or in the columns of an array in memory. */
export interface Slots {
  variable(kind: Kind, createdAt: number, use?: SlotUse): Variable;
  get(variable: Variable): Scalar;
  set(variable: Variable, value: Scalar): void;
}

const MAX_FORMS = 1024;
/** How many constants past 64 bits a cell may hold. Each is a form, and a loop that counts would add them for ever. */
const MAX_WIDE_BIGINTS = 64;
const MAX_COPY_DEPTH = 8;

export const COPIED = {
  problem:
    'This object is shared by copying, since it is stored in state or an array, or kept from one iteration of a loop to the next.',
  remedy: 'Build a new object rather than change it, as in p = { ...p, x: 1 }. Or change it before it is stored.',
};

/** A cell as a tagged union: a set of variables for each form that it is given, and one that says which it holds. */
export class TaggedCell implements Cell {
  readonly createdAt: number;
  writes = 0;
  readonly #context: Context;
  readonly #role: CellRole;
  readonly #depth: number;
  readonly #slots: Slots;
  /** Set if it stands for all the elements of an array, so that no write replaces what the others gave it. */
  readonly #isElement: boolean;
  readonly #forms: Form[] = [];
  readonly #selector: Variable;
  /** The last value written, which a read can use directly if that write is sure to be the last that ran. */
  #latest: { value: Value; region: Region; at: number } | undefined;
  #readAt = -1;
  #wideBigints = 0;
  /** Set once it is given a reference. It stores the target, so each read takes a new reference. */
  #holdsReferences = false;
  /** The owner of those references. A result needs none, since nothing is assigned between its writes and its read. */
  #holder: Holder | undefined;

  constructor(context: Context, role: CellRole, createdAt = context.ir.tick(), depth = 0, slots: Slots = context.ir) {
    this.#context = context;
    this.#role = role;
    this.#depth = depth;
    this.createdAt = createdAt;
    this.#slots = slots;
    this.#isElement = slots !== context.ir;
    this.#selector = slots.variable('number', createdAt, 'selector');
  }

  read(): Value {
    if (this.#holder) noteUse(this.#context, this.#holder);
    return this.#holdsReferences ? take(this.#context, this.readTargets()) : this.readTargets();
  }

  readTargets(): Value {
    const { ir } = this.#context;
    const latest = this.#latest;
    if (latest && rootOf(latest.region).open && !ir.loopBetween(latest.at)) return latest.value;
    this.#readAt = ir.tick();
    if (this.#isElement && this.#forms.length === 0) {
      // The index has been checked against a length of 0. A loop that adds elements later is compiled again.
      const loop = ir.loopBetween(this.createdAt);
      if (loop) loop.awaitsElements = true;
      this.#context.check(constant(false), 'INDEX_OUT_OF_RANGE', 'the array is empty', 'Test its length first.');
      ir.diverge();
    }
    if (this.#isElement && this.#forms.length > 1) {
      // Only the columns of the form that an element has were ever written for it.
      const [selector, forms] = [this.#slots.get(this.#selector), this.#forms];
      return join(this.#context, (arrive) =>
        ir.dispatch(selector, forms.length, (i) => arrive(this.#readForm(forms[i]))),
      );
    }
    const options = this.#forms.map((form) => this.#readForm(form));
    // A lone `undefined` may yet be joined by a value from later in a loop, so using it is no compile error.
    if (
      options.length === 1 &&
      !(isNullish(options[0]) && (ir.loopBetween(this.createdAt) ?? awaitsElements(this.#context)))
    )
      return options[0];
    return { is: 'choice', selector: this.#slots.get(this.#selector), options };
  }

  get onlyValue(): Value | undefined {
    return this.writes === 1 ? this.#latest?.value : undefined;
  }

  write(given: Value): void {
    const { ir, phaseStart } = this.#context;
    this.#context.visit();
    if (phaseStart !== undefined && this.createdAt < phaseStart) {
      this.#context.error(
        'A phase cannot assign a variable from outside it.',
        'Every lane has to take the same path between phases. Keep the value in group.perLane(), or in group.shared().',
      );
    }
    this.#context.requireWritable(this.createdAt);
    this.writes++;
    const value = formsOf(given).some(holderOf) ? this.#targetsOf(given) : given;
    if (this.#holder) {
      this.#holder.writes++;
      this.#holder.targets.push(...formsOf(value).filter(isTarget));
      if (!this.#isElement) this.#context.note({ is: 'hold', holder: this.#holder });
    }
    if (value.is === 'choice') {
      ir.dispatch(value.selector, value.options.length, (index) => this.#writeDefinite(value.options[index]));
    } else {
      this.#writeDefinite(value);
    }
    if (!this.#isElement) this.#latest = { value, region: ir.region, at: ir.tick() };
  }

  redirect(copy: Place): void {
    this.#writeDefinite(copy);
    this.#latest = undefined;
  }

  #targetsOf(value: Value): Value {
    const context = this.#context;
    if (!this.#holdsReferences && this.#role === 'variable') {
      this.#holder = makeHolder(context, this.createdAt, () => (this.#isElement ? undefined : this));
      this.#recompileEarlierReads();
    }
    this.#holdsReferences = true;
    if (value.is !== 'choice') return follow(context, value);
    if (value.options.some((form) => holderOf(form)?.cell))
      return eachForm(context, value, (form) => follow(context, form));
    return { ...value, options: value.options.map((form) => follow(context, form) as Definite) };
  }

  /** Has a loop compiled again if it read this cell earlier, as the next iteration can bring it a new form. */
  #recompileEarlierReads(): void {
    const loop = this.#context.ir.loopBetween(this.createdAt, this.#readAt);
    if (loop) loop.stale = true;
  }

  #writeDefinite(value: Definite): void {
    const { ir } = this.#context;
    const copies =
      this.#role === 'variable' && 'createdAt' in value && Boolean(ir.loopBetween(this.createdAt, value.createdAt));
    if (copies && value.is === 'template')
      this.#context.error(
        'Device code cannot join text across the iterations of a loop.',
        'Log the array itself, or each part inside the loop.',
      );
    if (copies && value.is === 'place' && value.saved) this.#context.error(NOT_KEPT.problem, NOT_KEPT.remedy);
    if (
      copies &&
      (value.is !== 'object' || value.shape || value.errorName || value.memory || value.iterator || value.collection)
    ) {
      this.#context.error(
        'This was made inside a loop, and cannot be kept past the iteration that made it.',
        'Make it once before the loop, and assign its fields or elements.',
      );
    }
    let index = this.#forms.findIndex((form) => holds(form, value, copies));
    if (index < 0) index = this.#addForm(value, copies);
    const form = this.#forms[index];
    const slots = this.#slots;
    slots.set(this.#selector, constant(index));
    if (form.is === 'scalar') {
      slots.set(form.variable, value as Scalar);
    } else if (form.is === 'text') {
      form.words.forEach((word, i) => slots.set(word, (value as Text).words[i]));
    } else if (form.is === 'place') {
      const place = value as Place;
      const shift = form.displaced ? firstDisplacement(place.leaves) : 0;
      slots.set(form.parts[0], shift === 0 ? place.offset : ir.op('add', [place.offset, constant(shift)]));
      slots.set(form.parts[1], place.index);
      slots.set(form.parts[2], place.length);
      if (form.position) slots.set(form.position, place.within!.position);
      form.like.heldFor?.add(place);
      form.like = { ...form.like, createdAt: Math.max(form.like.createdAt, place.createdAt) };
    } else if (form.is === 'fixed') {
      // It may be undefined for either of two reasons, and a variable may be so from an earlier iteration.
      const [known, { cause, miss }] = [form.value, value as Host];
      if (known.is === 'host' && (known.cause !== cause || known.miss !== miss || (miss && this.#role === 'variable')))
        form.value = { ...known, cause: known.cause === cause ? cause : undefined, miss: undefined };
    } else {
      const object = value as LocalObject;
      freezeAsCopied(this.#context, object);
      object.untraceable = true;
      for (const [name, field] of form.fields) field.write(readField(this.#context, object, name));
    }
  }

  #addForm(value: Definite, copies: boolean): number {
    const context = this.#context;
    if (this.#forms.length >= MAX_FORMS || this.#depth > MAX_COPY_DEPTH) {
      context.error('This takes too many different forms.', 'Keep it in an array of fixed size, and hold an index.');
    }
    if (isScalar(value) && !fitsVariable(value) && ++this.#wideBigints > MAX_WIDE_BIGINTS) {
      context.error(
        'This bigint keeps changing while it is past 64 bits.',
        'Count from a smaller value, or wrap it with BigInt.asIntN or asUintN.',
      );
    }
    this.#recompileEarlierReads();

    const variable = (kind: Kind, use?: SlotUse): Variable => this.#slots.variable(kind, this.createdAt, use);
    if (fitsVariable(value)) return this.#forms.push({ is: 'scalar', variable: variable(value.kind) }) - 1;
    if (value.is === 'text') {
      return (
        this.#forms.push({ is: 'text', shape: value.shape, words: value.words.map(() => variable('number', 'word')) }) -
        1
      );
    }
    if (value.is === 'place') {
      const displaced = !(value.leaves instanceof Map);
      const address = displaced && { leaves: { ...value.leaves, displacement: 0 }, heldFor: new Set<Place>() };
      const like = { ...value, ...address, knownIndices: undefined };
      const parts: Parts = [variable('number', 'address'), variable('number', 'address'), variable('number', 'word')];
      const position = value.within && variable('number', 'word');
      return this.#forms.push({ is: 'place', like, parts, displaced, position }) - 1;
    }
    if (value.is !== 'object' || !copies) return this.#forms.push({ is: 'fixed', value }) - 1;
    const field = (): Cell => new TaggedCell(context, 'variable', this.createdAt, this.#depth + 1, this.#slots);
    const fields = new Map([...value.fields.keys()].map((name) => [name, field()]));
    return this.#forms.push({ is: 'copy', fields, isArray: value.isArray, members: value.members }) - 1;
  }

  #readForm(form: Form): Definite {
    const context = this.#context;
    switch (form.is) {
      case 'scalar':
        return this.#slots.get(form.variable);
      case 'text':
        return { ...form, words: form.words.map((word) => this.#slots.get(word)) };
      case 'fixed':
        return form.value;
      case 'place': {
        const [offset, index, length] = form.parts.map((part) => this.#slots.get(part));
        const { shape } = form.like;
        const fixedLength = shape.kind === 'array' && shape.length !== undefined;
        const place = { ...form.like, offset, index, length: fixedLength ? form.like.length : length };
        if (!form.position) return place;
        return { ...place, within: { ...place.within!, position: this.#slots.get(form.position) } };
      }
      case 'copy': {
        const entries = [...form.fields].map(([name, field]) => [name, field.read()] as const);
        return {
          ...makeObject(context, entries, form.isArray),
          members: form.members,
          frozen: COPIED,
          untraceable: true,
        };
      }
    }
  }
}

const awaitsElements = ({ ir }: Context): boolean => ir.loops.some((loop) => loop.awaitsElements);

/** The result of an array's method. It may be `undefined` only for now, and then using it is no compile error. */
export const provisional = (context: Context, value: Value): Value =>
  value.is === 'host' && isNullish(value) && awaitsElements(context)
    ? { is: 'choice', selector: constant(0), options: [value] }
    : value;

function holds(form: Form, value: Definite, copies: boolean): boolean {
  switch (form.is) {
    case 'scalar':
      return fitsVariable(value) && value.kind === form.variable.kind;
    case 'text':
      return value.is === 'text' && isSameType(value.shape, form.shape);
    case 'place':
      return value.is === 'place' && alike(form.like, value);
    case 'copy':
      return (
        copies &&
        value.is === 'object' &&
        value.isArray === form.isArray &&
        value.members === form.members &&
        JSON.stringify([...value.fields.keys()]) === JSON.stringify([...form.fields.keys()])
      );
    case 'fixed':
      return 'value' in form.value && 'value' in value ? form.value.value === value.value : form.value === value;
  }
}

/** Whether a value is a scalar that a variable can hold. A constant bigint may be too wide. */
const fitsVariable = (value: Definite): value is Scalar =>
  value.is === 'constant' && typeof value.value === 'bigint'
    ? value.value >= MIN_BIGINT && value.value <= MAX_BIGINT
    : isScalar(value);

/** Whether two places differ only in what variables can hold. */
function alike(a: Place, b: Place): boolean {
  if (a.frozen !== b.frozen || a.plain !== b.plain || a.beforeWrite !== b.beforeWrite) return false;
  if (a.perLane !== b.perLane || a.redefined !== b.redefined || a.saved !== b.saved) return false;
  if (a.within?.collection !== b.within?.collection) return false;
  if (!('space' in a.leaves && 'space' in b.leaves)) return a.leaves === b.leaves && a.shape === b.shape;
  return (
    a.leaves.space === b.leaves.space && a.leaves.array === b.leaves.array && typeName(a.shape) === typeName(b.shape)
  );
}

const firstDisplacement = (leaves: Leaves): number => ('displacement' in leaves ? leaves.displacement : 0);

/** Makes an object read-only once it has been copied, since the two must stay equal. */
export function freezeAsCopied(context: Context, object: LocalObject): void {
  requireNoChangeInLoop(context, object, COPIED);
  object.frozen = COPIED;
}

/** Refuses to freeze an object that an enclosing loop has changed, since the next iteration changes it again. */
export function requireNoChangeInLoop(context: Context, object: LocalObject, { problem, remedy }: Refusal): void {
  if (context.ir.loopBetween(object.createdAt, object.changedAt ?? -1)) context.error(problem, remedy);
}

/** Notes that a field of a local object is read. Elements have no name. */
export function noteRead(context: Context, object: LocalObject, name?: string): void {
  if (object.isArray) context.comparison?.onRead(object);
  if (object.frozen === COPIED)
    context.note({ is: 'read', source: object, name, reportError: context.deferredError() });
}

/** Reads a field or an element that a local object has. */
export function readField(context: Context, object: LocalObject, name: string): Value {
  noteRead(context, object, object.isArray ? undefined : name);
  const cell = object.fields.get(name)!;
  // A frozen object's constant is still that constant inside a loop.
  const isSettled = object.frozen && !object.shape && !object.isArray && cell.onlyValue?.is === 'constant';
  return isSettled ? cell.onlyValue : cell.read();
}

export function cellOf(context: Context, value: Value): Cell {
  const cell = new TaggedCell(context, 'variable');
  cell.write(value);
  return cell;
}

export function makeObject(
  context: Context,
  entries: Iterable<readonly [string, Value]>,
  isArray = false,
): LocalObject {
  const createdAt = context.ir.tick();
  const fields = new Map<string, Cell>();
  for (const [name, value] of entries) fields.set(name, cellOf(context, value));
  return { is: 'object', fields, isArray, createdAt, region: context.ir.region };
}

export function makeArray(context: Context, elements: readonly Value[]): LocalObject {
  const entries = elements.map((element, index) => [String(index), element] as const);
  return makeObject(context, entries, true);
}

/** Turns each struct or array that a value may be into a reference, unless it is read-only. */
export function take(context: Context, value: Value): Value {
  const takeOne = (form: Definite): Definite => {
    if (!isTarget(form) || form.frozen || form.holder) return form;
    const holder = makeHolder(context, context.ir.tick(), () => cellOf(context, form));
    holder.targets.push(form);
    return { ...form, holder };
  };
  return value.is === 'choice' ? { ...value, options: value.options.map(takeOne) } : takeOne(value);
}

/** Merges the values of several paths: each path of `build` passes its own to `arrive`. */
export function join(context: Context, build: (arrive: (value: Value) => void) => void): Value {
  const result = new TaggedCell(context, 'result');
  build((value) => result.write(value));
  return result.read();
}

/** Compiles `use` once for each form that the value can take. */
export function eachForm(context: Context, value: Value, use: (value: Definite) => Value): Value {
  if (value.is !== 'choice') return use(value);
  const { selector, options } = value;
  return join(context, (arrive) => context.ir.dispatch(selector, options.length, (i) => arrive(use(options[i]))));
}
