import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findTool, ROOT, TOOLS } from '../../scripts/tools.js';

/** Where ptxas is, if this machine has it. */
export const ptxas = findTool(TOOLS.ptxas);

const ACCEPTED = join(ROOT, '.cache', 'ptxas');
/** The oldest architecture that CUDA 13 assembles for. */
const ARCHITECTURE = 'sm_75';

/** Runs ptxas and gives what it printed, or throws with that. */
export function runPtxas(program: string, ptx: string, flags: readonly string[] = []): string {
  const folder = mkdtempSync(join(tmpdir(), 'ptxas-'));
  try {
    writeFileSync(join(folder, 'module.ptx'), ptx);
    const args = [`-arch=${ARCHITECTURE}`, ...flags, 'module.ptx'];
    const { error, status, stderr } = spawnSync(program, args, { cwd: folder, encoding: 'utf8' });
    if (error) throw error;
    if (status !== 0) throw new Error(`ptxas refused the module:\n${stderr}`);
    return stderr;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Throws with ptxas's message unless it accepts the module. With no ptxas it does nothing. */
export function assemble(ptx: string): void {
  if (!ptxas) return;
  const build = `${realpathSync(ptxas)} ${statSync(ptxas).size} ${ARCHITECTURE}\n`;
  const record = join(ACCEPTED, createHash('sha256').update(build).update(ptx).digest('hex'));
  if (existsSync(record)) return;
  runPtxas(ptxas, ptx);
  mkdirSync(ACCEPTED, { recursive: true });
  writeFileSync(record, '');
}
