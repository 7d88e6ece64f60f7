import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/tools.js';

const FENCED = /^( *)```(?:ts|typescript|js|javascript)\n(.*?)^\1```$/gms;

export const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`)
    .sort(),
];

/** A page's blocks of TypeScript or JavaScript, each with its first line's number, and any file that this line names. */
export function blocksOf(page) {
  const text = readFileSync(join(ROOT, page), 'utf8').replaceAll('\r\n', '\n');
  return Array.from(text.matchAll(FENCED), (match) => ({
    page,
    line: text.slice(0, match.index).split('\n').length + 1,
    code: match[2],
    file: /^\/\/ ([\w.-]+\.ts)\n/.exec(match[2])?.[1],
  }));
}
