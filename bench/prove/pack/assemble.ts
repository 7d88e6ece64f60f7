// Lays the kit out in a folder that needs nothing outside it but Node. A pack is this folder, compressed.
import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { joinModules } from '../../../scripts/join-modules.js';
import { ROOT } from '../../../scripts/tools.js';
import { prebuildPrograms } from '../../cuda/program.js';
import { buildPrograms, PROGRAMS } from '../../isolate.js';
import { Unavailable } from '../../row.js';
import { copyPackages } from './packages.js';

/** The tests run from their sources. */
const SOURCES = [
  'src',
  'test',
  'bench',
  'examples',
  'scripts',
  'package.json',
  'tsconfig.json',
  'vitest.config.js',
  'LICENSE',
];

const OWN_PROGRAMS = {
  kit: 'bench/prove/kit.ts',
  'find-device': 'bench/prove/find-device.ts',
  simulator: 'test/support/cuda/index.ts',
};

/** Builds the package into the kit, as `npm run build` does. */
export async function buildPackage(kit: string): Promise<void> {
  const compiled = join(kit, 'compiled');
  const options = ['-p', 'tsconfig.build.json', '--noCheck', '--declaration', 'false', '--outDir', compiled];
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...options], { cwd: ROOT, stdio: 'inherit' });
  await joinModules(compiled, join(kit, 'dist'));
  rmSync(compiled, { recursive: true });
}

/** Adds all but the package's build and the baselines in CUDA C. */
export async function assemble(kit: string, nabFiles: readonly string[]): Promise<void> {
  for (const path of SOURCES) cpSync(join(ROOT, path), join(kit, path), { recursive: true });
  copyPackages(kit);
  await buildPrograms(join(kit, 'dist'), join(kit, 'programs'), OWN_PROGRAMS);
  if (nabFiles.length > 0) mkdirSync(join(kit, 'data'));
  for (const file of nabFiles) copyFileSync(file, join(kit, 'data', basename(file)));
}

export async function addBaselines(kit: string): Promise<void> {
  await prebuildPrograms(join(kit, 'programs'), PROGRAMS).catch((error) => {
    if (!(error instanceof Unavailable)) throw error;
    console.error(
      "There is no nvcc here, so the baselines in CUDA C will be measured only if the GPU's machine has one.",
    );
  });
}
