// The code of docs/debugging.md is a file of tests. They run here, as this file's own.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/tools.js';
import { blocksOf } from './blocks.js';

const folder = join(ROOT, '.cache/docs');
const file = join(folder, 'debugging.ts');
mkdirSync(folder, { recursive: true });
writeFileSync(
  file,
  blocksOf('docs/debugging.md')
    .map(({ code }) => code)
    .join('\n'),
);
await import(file);
