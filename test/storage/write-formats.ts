// Adds this release's format to formats/: npx tsx test/storage/write-formats.ts

import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startSilo } from 'gpu-actors';
import { LocalNats } from '../../scripts/nats.js';
import { FORMAT_VERSION } from '../../src/storage/store.js';
import { fillTimed, TIMED } from './format-program.js';
import { saveStreams } from './format-streams.js';

async function filled(options) {
  await using silo = await startSilo({ ...TIMED, device: 'cpu', ...options });
  await fillTimed(silo);
}

const WRITERS = {
  '': (storage) => filled({ storage }),
  '-shards': (storage) => filled({ storage, shards: 2 }),
  async '-cluster'(folder) {
    await using nats = await LocalNats.start({ count: 1 });
    const cluster = { servers: nats.servers };
    await filled({ cluster, shards: 2 });
    await saveStreams(cluster, folder);
  },
};

for (const [kind, write] of Object.entries(WRITERS)) {
  const archive = fileURLToPath(new URL(`formats/${FORMAT_VERSION}${kind}.tar.gz`, import.meta.url));
  if (existsSync(archive)) continue;
  const folder = mkdtempSync(join(tmpdir(), 'format-'));
  await write(folder);
  const files = readdirSync(folder).filter((name) => name !== 'lock.mdb');
  execFileSync('tar', ['-czf', archive, '--numeric-owner', '-C', folder, ...files]);
  rmSync(folder, { recursive: true });
}
