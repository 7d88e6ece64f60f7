// One NATS server for a file's tests of meaning, since it makes streams quickly. The tests of faults start three.

import { randomUUID } from 'node:crypto';
import { LocalNats } from '../../scripts/nats.js';

let starting;

export const loneServer = () => (starting ??= LocalNats.start({ count: 1 }));

export const newCluster = async (options = {}) => ({
  servers: (await loneServer()).servers,
  name: randomUUID(),
  ...options,
});

export async function stopLoneServer() {
  await (await starting)?.stop();
  starting = undefined;
}
