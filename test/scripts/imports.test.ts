import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';

test('scripts/ imports nothing from bench/, which is built on it', () => {
  const folder = join(ROOT, 'scripts');
  const sources = readdirSync(folder, { recursive: true }).filter((file) => /\.[jt]s$/.test(file));
  expect(sources).toContain('tools.ts');
  expect(sources.filter((file) => /'(\.\.\/)+bench\//.test(readFileSync(join(folder, file), 'utf8')))).toEqual([]);
});
