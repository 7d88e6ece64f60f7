import { spawnSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';
import { temporaryFolder } from './folder.js';

const pathOf = (file) => JSON.stringify(join(import.meta.dirname, file));

/** Runs one file with the reporter, as with CI=true. */
function runStrictly(tests, leftOutFiles = []) {
  const folder = temporaryFolder();
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'), 'junction');
  writeFileSync(
    join(folder, 'vitest.config.mjs'),
    `import { LeftOutReporter } from ${pathOf('left-out-reporter.ts')};
    export default { test: { name: 'p', cache: false, reporters: [new LeftOutReporter(${JSON.stringify(leftOutFiles)}, true)] } };`,
  );
  writeFileSync(
    join(folder, 'a.test.js'),
    `import { describe, test, TestRunner } from 'vitest';
    import { leaveOut, needsSharedData, onlyIf, useRunner } from ${pathOf('left-out.ts')};
    useRunner(TestRunner);
    test('runs', () => {});
    ${tests}`,
  );
  const command = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run'];
  return spawnSync(process.execPath, command, { cwd: folder, encoding: 'utf8' });
}

test('cases that are left out by design, or for lack of data, are named with the reason and fail nothing', () => {
  const { status, stdout, stderr } = runStrictly(
    `describe('suite', () => { leaveOut('costly', 'Too slow.'); test('cheap', () => {}); });
    describe('published', needsSharedData('nothing'), () => test('answers', () => {}));`,
    ['p', 'another'].map((project) => ({
      project,
      files: ['b.test.js'],
      reason: 'Not here.',
      isSkip: project !== 'p',
    })),
  );
  expect(status, stderr).toBe(0);
  expect(stdout.trim().split(/\n+/)).toEqual([
    'Left out of this run:',
    '  Not here.',
    '    |p| b.test.js',
    '  Too slow.',
    '    |p| a.test.js',
    '      suite > costly',
    '  There is no ../shared/data/nothing.',
    '    |p| a.test.js',
    '      published > answers',
  ]);
});

test('any other skip fails the run, and is named', () => {
  const { status, stderr } = runStrictly(
    `test.skipIf(true)('bare', () => {});
    test('explained', onlyIf(false, 'No tool.'), () => {});
    test('late', ({ skip }) => skip('No luck.'));`,
    [{ project: 'p', files: ['b.test.js'], reason: 'No server.', isSkip: true }],
  );
  expect(status).toBe(1);
  expect(stderr).toMatch(/CI=true.*No server.*b\.test\.js.*condition.*bare.*No tool.*explained.*No luck.*late/s);
});
