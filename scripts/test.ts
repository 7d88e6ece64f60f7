// Gets the tools that the tests need, then runs vitest with the other arguments.
// --gpu runs the tests on a real GPU. --quick runs those of the core on the CPU, which need no tool.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { EXECUTORS, variablesFor } from './executors.js';
import { MANAGERS } from './install.js';
import { findTool, ROOT, TOOLS, type Tool } from './tools.js';

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

async function requireGpu(): Promise<void> {
  try {
    const { openCuda } = await import('../src/device/cuda/backend.js');
    const backend = await openCuda(0);
    console.error(`Testing on ${backend.info.name}.`);
    await backend.close();
  } catch (error) {
    fail(
      `These tests need an NVIDIA GPU, and none could be opened. "npm test" needs none.\n${(error as Error).message}`,
    );
  }
}

/** conda-forge's and Debian's side by side, and no more at once, since each package manager locks its cache. */
async function installAll(tools: readonly Tool[]): Promise<void> {
  const groups = [tools.filter((tool) => tool.condaPackages), tools.filter((tool) => !tool.condaPackages)];
  const program = [...process.execArgv, join(ROOT, 'scripts/install-tools.ts')];
  const children = groups
    .filter((group) => group.length > 0)
    .map((group) => spawn(process.execPath, [...program, ...group.map(({ name }) => name)], { stdio: 'inherit' }));
  await Promise.all(children.map((child) => once(child, 'exit')));
}

const args = process.argv.slice(2);
const env = { ...process.env };

/** Names each tool in `env`, and gives the lines that say which are missing. */
async function provideTools(): Promise<string[]> {
  const tools = Object.values(TOOLS).filter((tool) => tool !== TOOLS.pocl || env.GPU_ACTORS_TEST_OPENCL_GPU !== '1');
  await installAll(tools.filter((tool) => !findTool(tool)));
  for (const tool of tools) env[tool.variable] = findTool(tool);
  env.GPU_ACTORS_TEST_EXECUTORS = JSON.stringify(
    Object.fromEntries(EXECUTORS.map((name) => [name, variablesFor(name)])),
  );
  return tools
    .filter((tool) => !env[tool.variable])
    .flatMap((tool) => [
      `Without ${tool.name}, these are skipped: ${tool.neededBy}.`,
      `None of ${Object.keys(MANAGERS).join(', ')} could install it. ${tool.remedy}, or set ${tool.variable} to its path.`,
    ]);
}

if (args.includes('--gpu')) {
  await requireGpu();
  env.GPU_ACTORS_TEST_GPU = '1';
  const { openClGpuVariables } = await import('./gpu-opencl.js');
  Object.assign(env, await openClGpuVariables());
}
if (args.includes('--quick')) env.GPU_ACTORS_TEST_QUICK = '1';

const gaps = args.includes('--quick') ? [] : await provideTools();
if (gaps.length > 0 && env.CI === 'true') fail([...gaps, 'With CI=true, no tool may be missing.'].join('\n'));

const others = args.filter((arg) => arg !== '--gpu' && arg !== '--quick');
const vitest = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', ...others];
const { status } = spawnSync(process.execPath, vitest, { cwd: ROOT, env, stdio: 'inherit' });
for (const line of gaps) console.error(line);
process.exitCode = status ?? 1;
