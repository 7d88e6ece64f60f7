// A cluster's streams as files: a folder for each, with a file for each message.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Nats } from '../../src/cluster/nats/connection.js';

export async function saveStreams(cluster, folder) {
  const nats = await Nats.open(cluster);
  for await (const { config, state } of nats.streams.list()) {
    const log = join(folder, config.name.slice(nats.streamName('').length));
    mkdirSync(log);
    for (let seq = 1; seq <= state.last_seq; seq++)
      writeFileSync(join(log, String(seq)), (await nats.streams.getMessage(config.name, { seq })).data);
  }
  await nats.close();
}

/** The names are spelled out here, since they are part of the format. */
export async function restoreStreams(cluster, folder) {
  const nats = await Nats.open(cluster);
  for (const log of readdirSync(folder)) {
    const subject = `gpu-actors.${cluster.name}.log.${log}`;
    await nats.streams.add({ name: `gpu-actors__${cluster.name}__${log}`, subjects: [subject] });
    // A new stream may not be listening yet.
    for (let seq = 1; seq <= readdirSync(join(folder, log)).length; seq++)
      await nats.jetstream.publish(subject, readFileSync(join(folder, log, String(seq))), { retries: 5 });
  }
  await nats.close();
}
