import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline, type Duplex } from 'node:stream';

/** Gives a local socket with a TLS connection's plain text, since TLS and its key stay in the service's process. */
export async function relay(secure: Duplex): Promise<Socket> {
  // Only this user can enter the folder, so no one else can connect first.
  const folder = await mkdtemp(join(tmpdir(), 'gpu-actors-'));
  const server = createServer({ pauseOnConnect: true });
  try {
    await once(server.listen(join(folder, 'relay')), 'listening');
    const far = connect(join(folder, 'relay'));
    const [[near]] = await Promise.all([once(server, 'connection') as Promise<[Socket]>, once(far, 'connect')]);
    pipeline(secure, near, secure, () => [secure, near].forEach((stream) => stream.destroy()));
    return far.on('error', () => {});
  } finally {
    server.close();
    await rm(folder, { recursive: true, force: true });
  }
}
