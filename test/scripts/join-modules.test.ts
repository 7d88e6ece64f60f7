import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { joinModules } from '../../scripts/join-modules.js';

const LATER = "import { things } from '../base/things.js';\nthings.push('later');\nexport { things };\n";
const FILES = {
  'package.json': '{ "type": "module" }',
  'from/index.js': "export { things } from './base/things.js';\nexport { load } from './deep/down/load.js';",
  'from/base/things.js': "export const things = ['first'];",
  'from/deep/down/load.js': "export const load = () => import('../../extra/later.js');",
  'from/extra/later.js': LATER,
  'from/device/cpu/provider.js': "export { cpus } from 'node:os';",
  'from/engine/cpu/executor.js': 'export const executor = 1;',
  'to/stale.js': '',
  'main.js': `
    import { load, things } from './to/index.js';
    const before = [...things];
    console.log(JSON.stringify([before, (await load()).things === things, things]));`,
};

test('a module that is loaded on demand stays as it was, and shares the joined ones', async () => {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'join-')));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [path, text] of Object.entries(FILES)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  await joinModules(join(folder, 'from'), join(folder, 'to'));

  const printed = execFileSync(process.execPath, [join(folder, 'main.js')], { encoding: 'utf8' });
  expect(JSON.parse(printed)).toEqual([['first'], true, ['first', 'later']]);
  expect(readFileSync(join(folder, 'to/extra/later.js'), 'utf8')).toBe(LATER);
  expect(readFileSync(join(folder, 'to/index.js'), 'utf8')).not.toMatch(/things\.js|load\.js/);
  expect(existsSync(join(folder, 'to/stale.js'))).toBe(false);
});
