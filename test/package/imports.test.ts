import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';

/** For each file under a folder, the files that it imports, if only for their types or on demand. */
function importsUnder(folder) {
  const files = readdirSync(join(ROOT, folder), { recursive: true })
    .filter((path) => path.endsWith('.ts'))
    .map((path) => posix.join(folder, path.replaceAll('\\', '/')));
  const importsOf = (file) =>
    Array.from(readFileSync(join(ROOT, file), 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']*)\.js'/g), ([, path]) =>
      posix.join(file, '..', `${path}.ts`),
    );
  return new Map(files.map((file) => [file, importsOf(file)]));
}

function cyclesIn(imports) {
  const [cycles, done] = [[], new Set()];
  const visit = (file, path) => {
    if (path.includes(file)) return void cycles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    if (done.has(file)) return;
    for (const next of imports.get(file) ?? []) visit(next, [...path, file]);
    done.add(file);
  };
  for (const file of imports.keys()) visit(file, []);
  return cycles;
}

test('finds a cycle of imports', () => {
  expect(cyclesIn(new Map(Object.entries({ a: ['b'], b: ['c', 'd'], c: [], d: ['b'] })))).toEqual(['b > d > b']);
});

test('no file of the source imports itself by way of others', () => {
  const imports = importsUnder('src');
  expect(imports.get('src/start-silo.ts')).toContain('src/dashboard/publish-silo.ts');
  expect(cyclesIn(imports)).toEqual([]);
});

test('the scripts import nothing from the benchmark, which builds on them', () => {
  expect([...importsUnder('scripts').values()].flat().filter((file) => file.startsWith('bench/'))).toEqual([]);
});
