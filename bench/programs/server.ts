// Listens on loopback and prints its URL, until its input ends. Arguments: `service` and a token's hash, or `bare`.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { WebSocketServer } from 'ws';

const [kind, tokenHash] = process.argv.slice(2);

if (kind === 'service') {
  const { startService } = await import('../../src/service.js');
  console.log((await startService({ tenants: [{ name: 'bench', tokenHash }], device: 'cpu', port: 0 })).url);
} else {
  // It keeps binary messages, sends them back at "get", and echoes all text.
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (socket) => {
    const kept: Buffer[] = [];
    socket.on('message', (message: Buffer, isBinary) => {
      if (isBinary) return void kept.push(message);
      const text = message.toString();
      if (text === 'get') for (const piece of kept.splice(0)) socket.send(piece);
      socket.send(text);
    });
  });
  await once(server, 'listening');
  console.log(`ws://127.0.0.1:${(server.address() as AddressInfo).port}`);
}
process.stdin.on('end', () => process.exit()).resume();
