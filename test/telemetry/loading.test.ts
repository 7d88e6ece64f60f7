import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';

test("importing the package loads no server, no dashboard and none of OpenTelemetry's API", async () => {
  const options = { bundle: true, write: false, metafile: true, packages: 'external', platform: 'node', format: 'esm' };
  const { inputs } = (await build({ absWorkingDir: ROOT, entryPoints: ['src/index.ts'], ...options })).metafile;
  const loaded = new Set(['src/index.ts']);
  for (const file of loaded)
    for (const { path, kind } of inputs[file]?.imports ?? []) if (kind === 'import-statement') loaded.add(path);
  expect(loaded).toContain('src/start-silo.ts');
  expect([...loaded].filter((path) => /dashboard|service|opentelemetry|uplot|node:(http|net)/.test(path))).toEqual([]);
});
