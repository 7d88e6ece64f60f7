// A bundler takes along only what is imported, and may rewrite any function. So the build turns what the library would
// read from a file, or from a function's source, into modules of constant text.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { rolldown } from 'rolldown';

/** These modules export only text, and are replaced by their values. */
const EVALUATED = ['dashboard/page/script.js', 'dashboard/page/uplot.js'];

function moduleOf(constants: object): string {
  const lines = Object.entries(constants).map(([name, text]) => {
    if (typeof text !== 'string') throw new Error(`${name} is not text. Export it from another module.`);
    return `export const ${name} = ${JSON.stringify(text)};\n`;
  });
  return lines.join('');
}

export async function embedAssets(dist: string): Promise<void> {
  for (const file of EVALUATED.map((path) => join(dist, path)))
    writeFileSync(file, moduleOf(await import(pathToFileURL(file).href)));

  const { code, moduleIds } = await bundleTenant(dist);
  writeFileSync(join(dist, 'service/server/tenant-source.js'), moduleOf({ TENANT_SOURCE: code }));
  const embedded = [...moduleIds.filter((id) => !id.startsWith(dist)), fileURLToPath(import.meta.resolve('uplot'))];
  writeFileSync(join(dist, 'THIRD-PARTY-LICENSES.txt'), licencesOf(embedded));
}

async function bundleTenant(dist: string): Promise<{ code: string; moduleIds: string[] }> {
  const bundle = await rolldown({
    cwd: dist,
    input: join(dist, 'service/tenant/main.js'),
    platform: 'node',
    tsconfig: false,
    // Add-ons that these packages use if they are installed.
    external: ['bufferutil', 'utf-8-validate', 'cbor-extract'],
    optimization: { inlineConst: false },
    experimental: { attachDebugInfo: 'none' },
  });
  const { output } = await bundle.generate({
    format: 'cjs',
    strict: true,
    codeSplitting: false,
    comments: false,
    minify: false,
  });
  return output[0];
}

/** The licence of each package that has one of these files. */
function licencesOf(files: readonly string[]): string {
  const packageOf = (file: string) => /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(file)?.[0] ?? [];
  const texts = [...new Set(files.flatMap(packageOf))].map((folder) => {
    const { name } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file))!;
    return `${name}\n\n${readFileSync(join(folder, licence), 'utf8')}`;
  });
  return texts.sort().join('\n\n');
}
