// Random programs that use the methods of arrays, captured collections and a class, and show all that comes of them.

import { seededRandom } from '../math/samples.js';
import type { Case } from './in-node.js';

/** For each kind of array: how it starts, an element from a whole number `$`, and a number from an element `$`. */
const KINDS = [
  { start: '[]', element: '$', number: '$', resizes: true },
  { start: '[3, a0, -0, 3, a1]', element: '$ / 2', number: '$', resizes: true },
  { start: 'new Array(a0 & 3).fill(2)', element: '$', number: '$', resizes: true },
  { start: '[]', element: 'BigInt($) * 2n ** 55n', number: 'Number($)', resizes: true },
  {
    start: '[true]',
    element: '($ > 3 ? $ > 5 : $)',
    number: "(typeof $ === 'boolean' ? Number($) + 9 : Number($))",
    resizes: true,
  },
  { start: '[{ key: 1, id: 0 }]', element: '({ key: $, id: ++made })', number: '$.key', id: '$.id', resizes: true },
  { start: '[]', element: 'new Entry($, ++made)', number: '$.twice', id: '$.id', resizes: true },
  { start: '[4, a1, 2]', element: '$', number: '$' },
  { start: 'new Int16Array([5, a0, -2, a1, 0])', element: '$', number: '$', typed: true },
  { start: 'new Float32Array(a1 * 5)', element: '$ / 3', number: '$', typed: true },
];

const ODD_INDICES = ['0', '1', '-1', '2.5', '-0.5', 'NaN', 'Infinity', '-Infinity'];
const ROWS = 16;

/** What the programs capture. */
const CAPTURED = {
  Entry: class {
    declare key;
    id = -1;
    constructor(key, id) {
      Object.assign(this, { key, id });
    }
    get twice() {
      return 2 * this.key;
    }
  },
  FEW: new Map([2, -1, 7].map((key, i) => [key, i])),
  MANY: new Set(Array.from({ length: 20 }, (_, i) => ((i * 7) % 31) - 9)),
  NAMED: { 1: 5, '-2': 6, 3: 0, x: 1 },
};

export function randomArrayProgram(seed: number): Case {
  const random = seededRandom(seed);
  const pick = <T>(options: readonly T[]): T => options[Math.floor(random() * options.length)];
  const kind = KINDS[seed % KINDS.length];
  const fill = (template: string, value: string) => template.replaceAll('$', value);

  const whole = () =>
    pick([
      'a0',
      'a1',
      '3',
      '(a0 - a1)',
      '(FEW.get(a0) ?? 4)',
      '(MANY.has(a0 + a1) ? 1 : 6)',
      '(NAMED[a0] ?? Number(a1 in NAMED))',
    ]);
  const element = (from = whole()) => fill(kind.element, from);
  const number = (of: string) => fill(kind.number, of);
  const index = () => pick([pick(ODD_INDICES), 'a0', 'a1', '-a1', 'a2']);
  const some = (write: () => string, most: number) => Array.from({ length: Math.floor(random() * (most + 1)) }, write);
  const test = () =>
    pick([
      `(x) => ${number('x')} > a0`,
      '(_, i) => (i + a1) % 3 > 0',
      `(x, i, all) => all.length - i > ${number('x')}`,
    ]);
  const order = () =>
    pick([
      `(a, b) => ${number('a')} - ${number('b')}`,
      `(a, b) => (${number('b')} & 3) - (${number('a')} & 3)`,
      ...(kind.typed ? [''] : []),
    ]);
  const copy = () =>
    pick([
      () => `xs.filter(${test()})`,
      () => `xs.slice(${some(index, 2)})`,
      () => `xs.toSorted(${order()})`,
      () => `xs.map((x, i) => (i & 1 ? x : ${element('i')}))`,
      () => `[${some(element, 1).map((each) => `${each},`)} ...xs, ${some(element, 1)}]`,
      () => `Array.from(xs.values()).reverse()`,
    ])();

  const keeping = [
    () => `all(${copy()});`,
    () => `all(${copy()}.slice(${index()}));`,
    () => `xs.sort(${order()});`,
    () => `xs.copyWithin(${[index(), index(), ...some(index, 1)]});`,
    () => `one(xs.${pick(['find', 'findLast'])}(${test()})); show(xs.findLastIndex(${test()}));`,
    () => (kind.id ? '' : `show(xs.lastIndexOf(${[element(), ...some(index, 1)]}));`),
    () => `for (const [i, x] of xs.entries()) show(i + ${number('x')});`,
    () => `for (const i of xs.keys()) xs[i] = ${element('((i * 7 + a0) % 11)')};`,
    () =>
      `show(Math.${pick(['min', 'max'])}(${some(whole, 1).map((each) => `${each},`)} ...Array.from(xs, (x) => ${number('x')})));`,
  ];
  const resizing = [
    () => `show(xs.${pick(['push', 'unshift'])}(${some(element, 2)}));`,
    () => `for (let i = 0; i < a1 * 4 && xs.length < 70; i++) xs.push(${element('((i * 5 + a0) % 13)')});`,
    () => `one(xs.${pick(['pop', 'shift'])}());`,
    () => `all(xs.splice(${pick([[], [index()], [index(), index(), ...some(element, 2)]])}));`,
    () => `xs.push(...xs.slice(-2));`,
    () => `xs.length = Math.min(xs.length, a1);`,
    () => `xs.forEach((x, i) => i < 2 && xs.push(x));`,
  ];
  const statement = (depth: number): string =>
    depth > 0 && random() < 0.2
      ? `${pick(['if (a0 & 1)', 'for (let k = 0; k < (a1 & 3); k++)'])} { ${statement(0)} ${statement(0)} }`
      : pick(kind.resizes && random() < 0.5 ? resizing : keeping)();

  return {
    types: ['i8', 'u8', 'f64'],
    rows: Array.from({ length: ROWS }, () => [
      pick([-2, -1, 0, 1, 2, 3, 7]),
      pick([0, 1, 2, 3, 5, 9, 12]),
      pick([NaN, -1.5, 2, 1e10]),
    ]),
    captured: CAPTURED,
    source: `(a0, a1, a2) => {
      let made = 0;
      const xs = ${kind.start};
      const one = (x) => (x === undefined ? show(false) : (show(${number('x')}), ${kind.id ? `show(${fill(kind.id, 'x')})` : 0}));
      const all = (array) => { show(array.length); for (const x of array) one(x); };
      ${kind.resizes ? resizing[1]() : keeping[7]()}
      ${Array.from({ length: kind.id ? 2 : 3 }, () => statement(1)).join('\n')}
      all(xs);
    }`,
  };
}
