import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';
import { PAGES } from './blocks.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const proseOf = (page) => read(page).replace(/^( *)```.*?^\1```/gms, '');

/** The anchors of a page's headings, as GitHub makes them. */
const anchorsOf = (page) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*?)\r?$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );

const isBroken = (path, anchor) =>
  !existsSync(join(ROOT, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));

test('every link in the manual leads to a file, and to a heading in it', () => {
  const links = [...PAGES, 'CHANGELOG.md'].flatMap((page) =>
    Array.from(
      proseOf(page)
        .replace(/`[^`\n]*`/g, '')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g),
      ([link, path, anchor]) => ({ page, link, path: path ? join(dirname(page), path) : page, anchor }),
    ),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ path, anchor }) => isBroken(path, anchor)).map(({ page, link }) => page + link)).toEqual([]);
});

test('so does every page that the source names', () => {
  const named = ['src', 'examples', 'bench', 'scripts']
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)))
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => [...read(file).matchAll(/(docs\/[\w-]+\.md)(?:#([\w-]+))?/g)]);
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter(([, path, anchor]) => isBroken(path, anchor)).map(([name]) => name)).toEqual([]);
});
