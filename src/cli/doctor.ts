import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { GpuActorsError } from '../base/errors.js';
import { Inspector } from '../compiler/source/inspector.js';
import { formatBytes } from '../dashboard/format.js';
import { findNvrtc, NVRTC_MISSING } from '../device/cuda/find-nvrtc.js';
import { getBackend, providerNames } from '../device/registry.js';
import { openDevice } from '../silo/local-or-remote.js';
import { manifest } from './manifest.js';
import { EXIT, output, print } from './output.js';
import { selfTest } from './self-test.js';

/** One line of `doctor`'s report. */
interface Finding {
  /** `missing` is for what the library can do without. */
  readonly status: 'ok' | 'missing' | 'failed';
  readonly subject: string;
  readonly message: string;
}

/** The command `doctor`. It looks at the machine, and then tests the devices that are named, or else all. */
export async function doctor(named: readonly string[] | undefined): Promise<void> {
  const findings: Finding[] = [];
  function report(finding: Finding): void {
    findings.push(finding);
    // Each is printed at once, so that if a driver crashes the process, the output shows how far it got.
    if (!output.isJson) print({}, [`${finding.status.padEnd(8)} ${finding.subject.padEnd(10)} ${finding.message}`]);
  }
  report(await findingOf('node', checkNode));
  report(await findingOf('storage', checkStorage, 'INSTALL_INCOMPLETE'));

  const found: string[] = [];
  for (const name of providerNames()) {
    const list = async (): Promise<string> => {
      const devices = await (await getBackend(name)).list();
      found.push(...devices.map(({ id }) => id));
      return devices.map((each) => `${each.id} is ${each.name}, with ${formatBytes(each.memoryBytes)}.`).join(' ');
    };
    report(await findingOf(name, list, 'DEVICE_NOT_FOUND'));
  }
  const nvrtc = findNvrtc();
  report({ status: nvrtc ? 'ok' : 'missing', subject: 'nvrtc', message: nvrtc ?? NVRTC_MISSING });

  if (!named) report(await findingOf('default', describeDefault));
  for (const device of named ?? found)
    report(await findingOf(device, () => selfTest(device), named ? undefined : 'UNSUPPORTED'));

  const ok = findings.every(({ status }) => status !== 'failed');
  print({ ok, findings }, ['', ok ? 'Ready. Anything that is missing is optional.' : 'Not ready. Mend what failed.']);
  if (!ok) process.exitCode = EXIT.failed;
}

/** Runs a check. An error with the code `optional` only means that something is missing. */
async function findingOf(subject: string, check: () => Promise<string>, optional?: string): Promise<Finding> {
  try {
    return { status: 'ok', subject, message: await check() };
  } catch (error) {
    const isMissing = error instanceof GpuActorsError && error.code === optional;
    return { status: isMissing ? 'missing' : 'failed', subject, message: (error as Error).message };
  }
}

async function checkNode(): Promise<string> {
  // zlib.crc32 is the newest of Node's features that the library needs.
  if (!('crc32' in (await import('node:zlib')))) {
    const message = `Node ${process.versions.node} is too old. Install one that meets ${manifest.engines.node}.`;
    throw new GpuActorsError('UNSUPPORTED', message);
  }
  Inspector.with(() => {});
  return `gpu-actors ${manifest.version} on Node ${process.versions.node}, ${process.platform} ${process.arch}.`;
}

async function checkStorage(): Promise<string> {
  const { openLmdbStore } = await import('../storage/lmdb/lmdb-store.js');
  const folder = await mkdtemp(join(tmpdir(), 'gpu-actors-'));
  try {
    const store = await openLmdbStore(folder);
    await store.commit([{ key: ['doctor'], value: Uint8Array.of(1) }]).finally(() => store.close());
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
  return 'A temporary folder was locked, written and synced.';
}

async function describeDefault(): Promise<string> {
  await using device = await openDevice();
  const { id, reason } = device.info;
  return `Programs get ${id}: ${reason.split('. ')[0].replace(/\.$/, '')}.`;
}
