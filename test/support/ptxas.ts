import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findTool, ROOT, TOOLS } from '../../scripts/tools.js';
import { loadKoffi } from '../../src/device/c-library.js';
import { sized } from './sizes.js';

/** Where ptxas is, if this machine has it. */
export const ptxas = findTool(TOOLS.ptxas);

const ACCEPTED = join(ROOT, '.cache', 'ptxas');
/** The oldest architecture that CUDA 13 assembles for. */
const ARCHITECTURE = 'sm_75';
/** For this one ptxas checks the module and generates no code, which takes a tenth of the time. */
const VIRTUAL_ARCHITECTURE = 'compute_75';
const MAX_ASSEMBLED_LENGTH = sized(16_000, Infinity);

let system: ((command: string) => number) | undefined;

/** Gives the command's status. Node would fork, which takes longer than ptxas does once a process has grown large. */
const runInShell = (command: string): number =>
  (system ??= loadKoffi().load(null).func('int system(const char *)'))(command);

const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Runs ptxas and gives what it printed, or throws with that. */
export function runPtxas(program: string, ptx: string, flags: readonly string[] = [], arch = ARCHITECTURE): string {
  const folder = mkdtempSync(join(tmpdir(), 'ptxas-'));
  try {
    writeFileSync(join(folder, 'module.ptx'), ptx);
    const command = [program, `-arch=${arch}`, ...flags, 'module.ptx'].map(quoted).join(' ');
    const status = runInShell(`cd ${quoted(folder)} && ${command} 2> stderr`);
    const stderr = readFileSync(join(folder, 'stderr'), 'utf8');
    if (status !== 0) throw new Error(`ptxas refused the module:\n${stderr}`);
    return stderr;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const hasMuchSharedMemory = (ptx: string): boolean => Number(/\.shared .*\[(\d+)\];/.exec(ptx)?.[1]) > 32_768;

/** Throws with ptxas's message unless it accepts the module. With no ptxas it does nothing. */
export function assemble(ptx: string): void {
  if (!ptxas) return;
  // Only the generation of code finds that a module has too much shared memory.
  const arch = ptx.length <= MAX_ASSEMBLED_LENGTH || hasMuchSharedMemory(ptx) ? ARCHITECTURE : VIRTUAL_ARCHITECTURE;
  const build = `${realpathSync(ptxas)} ${statSync(ptxas).size} ${arch}\n`;
  const record = join(ACCEPTED, createHash('sha256').update(build).update(ptx).digest('hex'));
  if (existsSync(record)) return;
  runPtxas(ptxas, ptx, [], arch);
  mkdirSync(ACCEPTED, { recursive: true });
  writeFileSync(record, '');
}
