import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** A program that some tests need. */
export interface Tool {
  readonly program: string;
  /** The environment variable that holds its path. */
  readonly variable: string;
  /** What is left out without it. */
  readonly neededBy: string;
  readonly condaPackage: string;
  /** It is only unpacked, so the program must run without the package's dependencies. */
  readonly debianPackage: string;
}

export const TOOLS = {
  ptxas: {
    program: 'ptxas',
    variable: 'GPU_ACTORS_PTXAS',
    neededBy: 'test/ptx/ptxas.test.ts, and the assembly of every module that the simulated CUDA driver loads',
    condaPackage: 'cuda-nvcc-tools',
    // In Debian's non-free section and Ubuntu's multiverse.
    debianPackage: 'nvidia-cuda-toolkit',
  },
} satisfies Record<string, Tool>;

/** The folder that a tool is installed into. */
export const prefixOf = (tool: Tool): string => join(ROOT, '.tools', tool.program);

const findIn = (folders: readonly string[], program: string): string | undefined =>
  folders.map((folder) => join(folder, process.platform === 'win32' ? `${program}.exe` : program)).find(existsSync);

export const findOnPath = (program: string): string | undefined =>
  findIn((process.env.PATH ?? '').split(delimiter).filter(Boolean), program);

export const findInstalled = (tool: Tool): string | undefined =>
  findIn(
    ['bin', 'usr/bin'].map((folder) => join(prefixOf(tool), folder)),
    tool.program,
  );

export const findTool = (tool: Tool): string | undefined =>
  process.env[tool.variable] || findInstalled(tool) || findOnPath(tool.program);
