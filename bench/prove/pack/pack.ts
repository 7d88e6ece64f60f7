// Compresses an assembled kit, with Node, into a folder of three files.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  copyFileSync,
  createReadStream,
  createWriteStream,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { constants, createBrotliCompress, createGzip } from 'node:zlib';

const MIB = 2 ** 20;
const FILES = ['run', 'node.gz', 'kit.tar.br'];
/** The words by which a pack's script is known. */
const MARK = 'This folder is a pack of gpu-actors';

export interface Packing {
  readonly maxBytes: number;
  /** From 0 to 9, for both gzip and Brotli. */
  readonly level: number;
}

/** The limit leaves room for a checkout beside the pack, where a machine takes 64 MiB. */
const USUAL: Packing = { maxBytes: 55 * MIB, level: 9 };

/** A reason for which no pack is made. */
export class PackError extends Error {}

/** Throws unless a pack can be made of this Node, and written to `target` with no loss. */
export function checkPackable(target: string): void {
  const isLinkedToMore = Object.entries(process.config.variables).some(
    ([name, value]) => name.startsWith('node_shared') && String(value) === 'true',
  );
  if (process.platform !== 'linux' || isLinkedToMore)
    throw new PackError(
      'A pack takes this Node with it. Run it with a Linux build from nodejs.org, which is one file.',
    );
  if (existsSync(target) && !isEmptyOrPack(target))
    throw new PackError(`${target} holds something other than an earlier pack. Name a new or an empty folder.`);
}

function isEmptyOrPack(folder: string): boolean {
  if (!statSync(folder).isDirectory()) return false;
  const entries = readdirSync(folder, { withFileTypes: true });
  if (!entries.every((entry) => entry.isFile() && FILES.includes(entry.name))) return false;
  const script = join(folder, 'run');
  return entries.length === 0 || (existsSync(script) && readFileSync(script, 'utf8').includes(MARK));
}

/** Gives the pack's size as text. If that would be too large, `target` stays as it was. */
export async function pack(kit: string, target: string, { maxBytes, level } = USUAL): Promise<string> {
  const draft = mkdtempSync(join(tmpdir(), 'gpu-actors-pack-'));
  try {
    copyFileSync(new URL('run.sh', import.meta.url), join(draft, 'run'));
    chmodSync(join(draft, 'run'), 0o755);
    // The other machine is known to have only gzip. Node, once unpacked, has Brotli, which makes the rest a third smaller.
    await Promise.all([
      pipeline(createReadStream(process.execPath), createGzip({ level }), createWriteStream(join(draft, 'node.gz'))),
      compressFolder(kit, join(draft, 'kit.tar.br'), level),
    ]);
    const bytes = FILES.reduce((sum, file) => sum + statSync(join(draft, file)).size, 0);
    if (bytes > maxBytes) {
      const remedy = 'Give --data less, or pack with an older Node, which is smaller.';
      throw new PackError(`The pack would be ${sizeOf(bytes)}, and may be at most ${sizeOf(maxBytes)}. ${remedy}`);
    }
    checkPackable(target);
    mkdirSync(target, { recursive: true });
    for (const file of FILES) copyFileSync(join(draft, file), join(target, file));
    return sizeOf(bytes);
  } finally {
    rmSync(draft, { recursive: true });
  }
}

const sizeOf = (bytes: number): string => `${Math.ceil((10 * bytes) / MIB) / 10} MiB`;

async function compressFolder(folder: string, file: string, level: number): Promise<void> {
  const tar = spawn('tar', ['-cf', '-', '.'], { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] });
  const params = { [constants.BROTLI_PARAM_QUALITY]: level, [constants.BROTLI_PARAM_LGWIN]: 24 };
  const [[status]] = await Promise.all([
    once(tar, 'close'),
    pipeline(tar.stdout, createBrotliCompress({ params }), createWriteStream(file)),
  ]);
  if (status !== 0) throw new PackError(`tar ended with status ${status}.`);
}
