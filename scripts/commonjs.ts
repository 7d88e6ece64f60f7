// The package again as CommonJS, for `require`. Jest cannot require an ES module, nor can Node before 20.19 and 22.12.
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { rolldown } from 'rolldown';

/** Writes `cjs` in the built package, with the same files under the same names. */
export async function writeCommonJs(dist: string): Promise<void> {
  const { exports } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
  const entries = Object.values<{ default?: string }>(exports).flatMap((targets) => targets.default ?? []);
  const input = [...entries.map((path) => path.replace('./dist/', '')), 'service/tenant/main.js'];
  const types = readdirSync(dist, { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.d.ts'));
  const to = join(dist, 'cjs');

  const bundle = await rolldown({
    cwd: dist,
    input: input.map((path) => join(dist, path)),
    external: (id) => !id.startsWith('.') && !isAbsolute(id),
    platform: 'node',
    tsconfig: false,
    treeshake: false,
    optimization: { inlineConst: false },
    experimental: { attachDebugInfo: 'none' },
  });
  await bundle.write({
    dir: to,
    format: 'cjs',
    strict: true,
    preserveModules: true,
    preserveModulesRoot: dist,
    // Jest refuses `import()`.
    dynamicImportInCjs: false,
    comments: false,
    minify: false,
  });
  for (const path of types) cpSync(join(dist, path), join(to, path));
  writeFileSync(join(to, 'package.json'), '{ "type": "commonjs" }\n');
}
