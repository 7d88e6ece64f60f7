import { STORAGE } from '../../../src/schema/storage.js';
import { seededRandom, type Random } from '../math/samples.js';
import { EDGES, literal, TYPES, type Primitive } from './edges.js';
import type { Case } from './in-node.js';

type Kind = 'number' | 'bigint' | 'boolean';
interface Scope {
  /** What can be read and assigned, with the most recently declared or tested last. */
  readonly names: { name: string; kind: Kind }[];
  readonly helpers: string[];
  /** The statements that can leave this place. */
  readonly exits: string[];
  readonly depth: number;
}

const ROWS = 24;
const SMALL = [0, 0, 1, 1, -1, 2, 3, 4, -3, 7, 31, 255];
const BOUNDS = [2 ** 24, 2 ** 31, -(2 ** 31), 2 ** 32, 2 ** 53, -(2 ** 53)];
const ODD = [-0, -0, 0.5, -0.5, 0.1, 1.5, 1e-320, 1e300, 2 ** 63, NaN, Infinity, -Infinity];
const BIGINTS = [0n, 1n, -1n, 2n, 3n, 255n, -7n, 2n ** 32n, 2n ** 63n - 1n, 2n ** 63n, -(2n ** 63n), 2n ** 64n - 1n];
const COMPARISONS = ['<', '<=', '>', '>=', '===', '!=='];
/** Mostly integers, since their ranges are what the compiler relies on. */
const INPUT_TYPES = [...TYPES, 'i8', 'u8', 'i32', 'i32', 'u32', 'u32', 'f32'] as const;

/** Writes a program that always ends, and that leans on what the compiler proves about its values. */
class Writer {
  readonly #random: Random;
  #names = 0;
  /** Each call is inlined, so they are rationed. */
  #calls = 5;

  constructor(seed: number) {
    this.#random = seededRandom(seed);
  }

  pick<T>(options: readonly T[]): T {
    return options[Math.floor(this.#random() * options.length)];
  }

  /** Runs one of the writers, each as often as its weight says. */
  choose(...options: [weight: number, write: () => string][]): string {
    let rest = this.#random() * options.reduce((total, [weight]) => total + weight, 0);
    return options.find(([weight]) => (rest -= weight) < 0)![1]();
  }

  name({ names }: Scope, kind: Kind): string {
    const ofKind = names.filter((each) => each.kind === kind);
    return this.pick(this.#random() < 0.5 ? ofKind.slice(-2) : ofKind).name;
  }

  nearBound(): string {
    return literal(this.pick(BOUNDS) + this.pick([-3, -2, -1, -1, 0, 0, 1, 2]));
  }

  constant(): string {
    return this.choose(
      [5, () => literal(this.pick(SMALL))],
      [2, () => this.nearBound()],
      [1, () => literal(this.pick(ODD))],
    );
  }

  number(scope: Scope, depth: number): string {
    if (depth <= 0) return this.choose([3, () => this.name(scope, 'number')], [1, () => this.constant()]);
    const inner = () => this.number(scope, depth - this.pick([1, 1, 2]));
    const variable = () => this.name(scope, 'number');
    const rounding = () => this.pick(['floor', 'ceil', 'trunc', 'round']);
    return this.choose(
      [8, () => `(${inner()} ${this.pick([...'++--**/%'])} ${inner()})`],
      [4, () => `(${inner()} ${this.pick([...'+-*/%'])} ${this.constant()})`],
      [3, () => `(${inner()} ${this.pick(['&', '|', '^', '<<', '>>', '>>>'])} ${inner()})`],
      [2, () => `(${inner()} ${this.pick(['| 0', '>>> 0', '& 7', '>> 28'])})`],
      [2, () => `(${this.pick([...'--~'])}${inner()})`],
      [3, () => `Math.${this.pick(['abs', 'sign', 'fround', 'fround', 'sqrt', 'clz32', rounding()])}(${inner()})`],
      [1, () => `Math.${rounding()}(${inner()} / ${inner()})`],
      [1, () => `((${inner()} / ${inner()}) | 0)`],
      [3, () => `Math.${this.pick(['min', 'max', 'min', 'max', 'imul'])}(${inner()}, ${inner()})`],
      [2, () => `(${this.boolean(scope, depth - 1)} ? ${inner()} : ${inner()})`],
      [1, () => `(${inner()} ${this.pick(['&&', '||'])} ${inner()})`],
      [1, () => `Number(${this.value(scope, this.pick(['bigint', 'boolean']), depth - 1)})`],
      [1, () => `(${variable()}${this.pick(['++', '--', ` = ${inner()}`, ` += ${inner()}`])})`],
      [1, () => `${this.pick(['floats', 'singles', 'list'])}[${this.index(scope, depth - 1)}]`],
      [scope.helpers.length && 4, () => (this.#calls-- > 0 ? `${this.pick(scope.helpers)}(${inner()})` : inner())],
    );
  }

  index(scope: Scope, depth: number): string {
    const x = this.number(scope, depth);
    return `at(${this.choose([8, () => `${x} & 3`], [1, () => `Math.abs(${x} % 4)`], [1, () => `Math.max(0, Math.min(${x}, 3))`])})`;
  }

  bigint(scope: Scope, depth: number): string {
    if (depth <= 0) return this.choose([3, () => this.name(scope, 'bigint')], [1, () => literal(this.pick(BIGINTS))]);
    const inner = () => this.bigint(scope, depth - this.pick([1, 1, 2]));
    const count = () =>
      this.choose([1, () => literal(this.pick([1n, 31n, 63n, 64n, -2n]))], [1, () => `(${inner()} % 70n)`]);
    return this.choose(
      [6, () => `fit(${inner()} ${this.pick([...'++--*&|^'])} ${inner()})`],
      [2, () => `fit(${inner()} ${this.pick([...'/%'])} (${inner()} || 5n))`],
      [2, () => `fit(${inner()} ${this.pick(['<<', '>>'])} ${count()})`],
      [1, () => `fit(${this.pick([...'-~'])}${inner()})`],
      [3, () => `BigInt.${this.pick(['asIntN', 'asUintN'])}(${this.pick([5, 32, 63, 64, 64])}, ${inner()})`],
      [1, () => `(${inner()} & ${this.pick(['255n', '0xffffffffffffffffn'])})`],
      [2, () => `BigInt(${this.number(scope, depth - 1)} ${this.pick(['| 0', '>>> 0'])})`],
      [0.2, () => `fit(BigInt(Math.trunc(${this.number(scope, depth - 1)})))`],
      [1, () => `(${this.boolean(scope, depth - 1)} ? ${inner()} : ${inner()})`],
    );
  }

  boolean(scope: Scope, depth: number): string {
    const compare = (a: string, b: string) => `(${a} ${this.pick(COMPARISONS)} ${b})`;
    // What follows a test mostly uses the value that was tested.
    const tested = (kind: Kind) => scope.names[scope.names.push({ name: this.name(scope, kind), kind }) - 1].name;
    const inner = () => this.boolean(scope, depth - 1);
    const deep = depth > 0 ? 1 : 0;
    return this.choose(
      [5, () => compare(tested('number'), this.constant())],
      [3, () => compare(this.number(scope, depth - 1), tested('number'))],
      [2, () => compare(tested('bigint'), this.bigint(scope, depth - 1))],
      [0.3, () => compare(tested('bigint'), tested('number'))],
      [1, () => `Number.${this.pick(['isInteger', 'isSafeInteger', 'isFinite', 'isNaN'])}(${tested('number')})`],
      [1, () => `(!${tested(this.pick(['number', 'bigint', 'boolean']))})`],
      [2, () => tested('boolean')],
      [1, () => this.pick(['true', 'false'])],
      [5 * deep, () => `(${inner()} ${this.pick(['&&', '||', '&&', '||', '===', '!=='])} ${inner()})`],
      [deep, () => `(!${inner()})`],
      // These are branches, so what they show about their operands has to come through the place where paths meet.
      [2 * deep, () => `(${inner()} ${this.pick(['&&', '||'])} ${compare('floats[0]', this.constant())})`],
      [deep, () => `(${inner()} ? ${inner()} : ${inner()})`],
      [deep, () => `(() => { if (${inner()}) return ${this.pick(['true', 'false'])}; return ${inner()}; })()`],
    );
  }

  value(scope: Scope, kind: Kind, depth = this.pick([1, 1, 2, 3])): string {
    return this[kind](scope, depth);
  }

  kind(): Kind {
    return this.pick(['number', 'number', 'number', 'number', 'number', 'bigint', 'bigint', 'boolean', 'boolean']);
  }

  /** Some of these hide a -0 or a bigint's high bits, and so free the compiler to drop them. */
  show(value: string, kind: Kind): string {
    const uses = {
      number: ['$', '$', '$ | 0', '$ > 2', 'Math.abs($)'],
      bigint: ['$', 'BigInt.asIntN(64, $)'],
      boolean: ['$', '!$'],
    };
    return `show(${this.pick(uses[kind]).replace('$', value)}, ${this.#names++});`;
  }

  block(outer: Scope, additions: Partial<Scope> = {}, count = this.pick([1, 2, 2, 3])): string {
    const scope = {
      names: [...outer.names, ...(additions.names ?? [])],
      helpers: [...outer.helpers],
      exits: [...outer.exits, ...(additions.exits ?? [])],
      depth: outer.depth - 1,
    };
    return Array.from({ length: count }, () => this.statement(scope)).join('\n');
  }

  statement(scope: Scope): string {
    const kind = this.kind();
    const fresh = `v${this.#names++}`;
    const deep = scope.depth > 0 ? 1 : 0;
    const number = () => this.value(scope, 'number');
    const test = () => this.value(scope, 'boolean');
    const declare = (text: string, name = fresh) => (scope.names.push({ name, kind }), text);
    return this.choose(
      [3, () => declare(`let ${fresh} = ${this.value(scope, kind)};`)],
      [0.5, () => declare(`const ${fresh} = { x: ${this.value(scope, kind)} };`, `${fresh}.x`)],
      [4, () => `${this.name(scope, kind)} = ${this.value(scope, kind)};`],
      [
        3,
        () =>
          `${this.name(scope, 'number')} ${this.pick([...'+++--*^%'])}= ${this.number(scope, this.pick([0, 0, 1]))};`,
      ],
      [0.5, () => this.swap(scope, kind)],
      [0.5, () => this.take(scope)],
      [2 * deep, () => this.sum(scope, fresh)],
      [5, () => this.show(this.value(scope, kind), kind)],
      [1, () => `{ const x = ${number()}; ${this.pick(['floats', 'singles', 'list'])}[${this.index(scope, 1)}] = x; }`],
      [0.5, () => this.store(scope, kind)],
      [2, () => `if (${test()}) ${this.pick(scope.exits)}`],
      [3 * deep, () => `if (${test()}) {\n${this.block(scope)}\n}`],
      [2 * deep, () => `if (${test()}) {\n${this.block(scope)}\n} else {\n${this.block(scope)}\n}`],
      [4 * deep, () => this.loop(scope, fresh)],
      [deep, () => `${fresh}: {\n${this.block(scope, { exits: [`break ${fresh};`, `break ${fresh};`] })}\n}`],
      [deep, () => this.switch(scope)],
      [deep, () => this.helper(scope, fresh)],
    );
  }

  swap(scope: Scope, kind: Kind): string {
    const [a, b] = [this.name(scope, kind), this.name(scope, kind)];
    return `[${a}, ${b}] = [${b}, ${a}];`;
  }

  take(scope: Scope): string {
    const left = this.name(scope, 'number');
    return `${left} -= Math.min(${left}, ${this.number(scope, 0)});`;
  }

  /** Loops whose few iterations take a sum to the edge of a register, or past it. */
  sum(scope: Scope, name: string): string {
    const term = () => this.pick(['1', '2', '-1', '(a2 & 3)', '(a2 >>> 0)', 'a2', this.constant()]);
    const add = () => `${name} ${this.pick([...'++-'])}= ${term()};`;
    const step = (depth: number): string =>
      this.choose(
        [3, add],
        [2, () => `if (${this.boolean(scope, 0)}) ${this.pick([add(), 'continue;', 'break;'])}`],
        [depth, () => loop(depth - 1)],
      );
    const loop = (depth: number): string => {
      const [i, count] = [`v${this.#names++}`, this.pick(['1', '2', '3', '(a2 & 3)'])];
      const head = this.pick([
        `${i} = 0; ${i} < ${count}; ${i}++`,
        `${i} = 0; ${i} <= ${count}; ${i} += 2`,
        `${i} = ${count}; ${i} >= 0; ${i}--`,
      ]);
      return `for (let ${head}) { ${step(depth)} ${step(depth)} }`;
    };
    const text = `let ${name} = ${this.pick(['0', '(a2 & 1)', this.nearBound(), this.nearBound()])}; ${loop(2)}`;
    scope.names.push({ name, kind: 'number' });
    return `${text} ${this.show(name, 'number')}`;
  }

  store(scope: Scope, kind: Kind): string {
    const field = `slot.${this.pick(TYPES.filter((type) => STORAGE[type].kind === kind))}`;
    return `${field} = ${this.value(scope, kind, 1)}; ${this.show(field, kind)}`;
  }

  loop(scope: Scope, name: string): string {
    const exits = ['break;', 'continue;', `break ${name};`, `continue ${name};`];
    const body = (kind?: Kind) =>
      `{ if (--fuel < 0) break;\n${this.block(scope, { exits, names: kind ? [{ name, kind }] : [] })}\n}`;
    const counted = (from: string, distance: string) => {
      const [test, sign] = this.pick([
        ['<', '+'],
        ['<=', '+'],
        ['!==', '+'],
        ['>', '-'],
        ['>=', '-'],
      ]);
      const end = this.choose([3, () => `${from} ${sign} ${distance}`], [1, () => this.number(scope, 0)]);
      const step = this.pick([sign + sign, sign + sign, ` ${sign}= 2`, ` ${sign}= 0.5`, ' *= 2']);
      return `for (let ${name} = ${from}; ${name} ${test} ${end}; ${name}${step}) ${body('number')}`;
    };
    return `${name}: ${this.choose(
      [3, () => counted(literal(this.pick(SMALL)), '4')],
      [3, () => counted(this.nearBound(), this.pick(['1', '2', '3']))],
      [1, () => counted(this.name(scope, 'number'), '3')],
      [
        1,
        () =>
          `for (let ${name} = BigInt.${this.pick(['asIntN', 'asUintN'])}(64, ${this.bigint(scope, 0)}); ${name} < ${this.bigint(scope, 0)}; fit(++${name})) ${body('bigint')}`,
      ],
      [1, () => `for (let ${name} of ${this.pick(['floats', 'list', '[1, -0, 2 ** 31]'])}) ${body('number')}`],
      [1, () => `while (${this.boolean(scope, 1)}) ${body()}`],
      [1, () => `do ${body()} while (${this.boolean(scope, 1)});`],
    )}`;
  }

  switch(scope: Scope): string {
    const labels = [`case ${this.constant()}:`, 'case 0:', `case ${this.number(scope, 0)}:`];
    labels.splice(this.pick([0, 1, 3]), 0, this.pick(['default:', 'case 1:']));
    const subject = this.number(scope, 1);
    const clause = (label: string) =>
      `${label} {\n${this.block(scope, { exits: ['break;'] }, 1)} ${this.pick(['break;', ''])} }`;
    return `switch (${subject}) {\n${labels.map(clause).join('\n')}\n}`;
  }

  /** Its parameter shadows a name, and it may assign any other. */
  helper(scope: Scope, name: string): string {
    const parameter = this.name(scope, 'number').replace(/.*\./, '');
    const inner: Scope = { ...scope, names: [...scope.names, { name: parameter, kind: 'number' }], helpers: [] };
    const body = this.block({ ...inner, exits: [`return ${this.number(inner, 1)};`], depth: Math.min(scope.depth, 2) });
    scope.helpers.push(name);
    return `const ${name} = (${parameter}) => {\n${body}\nreturn ${this.number(inner, 2)};\n};`;
  }

  program(): Case {
    const types = ['bool', this.pick(['i64', 'u64']), 'i32', ...[0, 1, 2].map(() => this.pick(INPUT_TYPES))];
    const names = types.map((type, i) => ({ name: `a${i}`, kind: STORAGE[type].kind }));
    const shown = names.map(({ name, kind }) => this.show(name, kind)).join(' ');
    const body = this.block({ names, helpers: [], exits: ['return;'], depth: 4 }, {}, this.pick([3, 5, 8]));
    const small = (type): Primitive =>
      typeof EDGES[type][0] === 'number' ? this.pick([0, 1, 2, 3, 4]) : EDGES[type][1];
    const input = (type) => (this.#random() < 0.25 ? small(type) : this.pick(EDGES[type]));
    return {
      types,
      rows: Array.from({ length: ROWS }, () => types.map(input)),
      source: `(${names.map(({ name }) => name)}) => {
        let fuel = 24;
        const floats = new Float64Array(4), singles = new Float32Array(4), list = [1, a2, -2, 3];
        (() => {\n${body}\n})();
        ${shown}
      }`,
    };
  }
}

export const randomProgram = (seed: number): Case => new Writer(seed).program();
