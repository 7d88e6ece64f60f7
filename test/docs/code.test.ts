import { beforeAll, expect, test } from 'vitest';
import { blocksOf, PAGES } from './blocks.js';
import { errorsIn } from './program.js';

const WRONG = [
  ["await silo.get(Sensor, 7).observe({ value: 'warm' });", /^wrong.md:1: Type 'string'/],
  ['console.log(neverDeclared);', /Cannot find name 'neverDeclared'/],
  ["import { f32 } from 'gpu-actors';\narray(f32);", /^wrong.md:2: Cannot find name 'array'/],
];
const blocks = [...WRONG.map(([code]) => ({ page: 'wrong.md', line: 1, code })), ...PAGES.flatMap(blocksOf)];

let errors;
beforeAll(() => void (errors = errorsIn(blocks)));
const errorsOn = (page) => errors.blocks.filter((_, i) => blocks[i].page === page).flat();

test.each(PAGES.filter((page) => blocks.some((block) => block.page === page)))('the code in %s type-checks', (page) => {
  expect(errorsOn(page), 'Mend the block, or declare what it takes for granted in test/docs/givens.ts').toEqual([]);
});

test('so does what the pages take for granted', () => expect(errors.givens).toEqual([]));

test('wrong code does not', () => {
  expect(errorsOn('wrong.md')).toEqual(WRONG.map(([, pattern]) => expect.stringMatching(pattern)));
});
