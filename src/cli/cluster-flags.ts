import type { Command } from 'commander';
import { invalidArgument } from '../base/errors.js';
import type { ClusterOptions } from '../cluster/types.js';
import { readText, repeated, wholeNumber } from './flags.js';

export interface ClusterFlags extends Pick<ClusterOptions, 'replicas' | 'sync' | 'leaseMs' | 'capacity'> {
  readonly cluster?: string[];
  readonly clusterName?: string;
  readonly natsCa?: string;
  readonly natsCert?: string;
  readonly natsKey?: string;
  readonly natsCreds?: string;
}

const SECRETS = 'GPU_ACTORS_NATS_USER and GPU_ACTORS_NATS_PASSWORD, or GPU_ACTORS_NATS_TOKEN';

export function addClusterFlags(command: Command): void {
  command
    .optionsGroup('Cluster:')
    .option('--cluster <url>', `a NATS server; may be repeated. To log in, set ${SECRETS}.`, repeated)
    .option('--cluster-name <name>', 'silos of one name share the actors (default: default)')
    .option(
      '--replicas <number>',
      "how many servers keep each shard's log (default: 3, or 1 on a lone server)",
      wholeNumber,
    )
    .option('--sync <mode>', 'whether NATS must sync to disk: confirmed, assumed or off (default: confirmed)')
    .option('--lease-ms <number>', 'how long a silo may be silent before its shards move (default: 5000)', wholeNumber)
    .option('--capacity <number>', "how much each of this silo's devices takes, against others (default: 1)", Number)
    .option('--nats-ca <file>', "the authority of the servers' certificates, in PEM")
    .option('--nats-cert <file>', "this silo's certificate, in PEM")
    .option('--nats-key <file>', 'its private key, in PEM')
    .option('--nats-creds <file>', 'a NATS credentials file');
}

/** Turns the flags into `startSilo`'s option `cluster`. */
export async function clusterOf(flags: ClusterFlags): Promise<ClusterOptions | undefined> {
  const { cluster: servers, clusterName: name, replicas, sync, leaseMs, capacity } = flags;
  const { natsCa: caFile, natsCert: certFile, natsKey: keyFile, natsCreds } = flags;
  if (!servers) {
    const others = [name, replicas, sync, leaseMs, capacity, caFile, certFile, keyFile, natsCreds];
    if (others.every((value) => value === undefined)) return undefined;
    throw invalidArgument('A flag for a cluster was given with no server. Add --cluster nats://HOST:4222.');
  }
  // A secret may not be in a flag, since every user of the machine can read a command line.
  if (servers.some((url) => url.includes('@')))
    throw invalidArgument(`A --cluster URL has a user or a secret in it. Set ${SECRETS}.`);
  if ((certFile === undefined) !== (keyFile === undefined))
    throw invalidArgument("A silo's certificate needs both --nats-cert and --nats-key. Give the other too.");

  const { GPU_ACTORS_NATS_USER: user, GPU_ACTORS_NATS_PASSWORD: pass, GPU_ACTORS_NATS_TOKEN: token } = process.env;
  const read = async (path: string | undefined) => (path === undefined ? path : readText(path));
  const [ca, cert, key, creds] = await Promise.all([caFile, certFile, keyFile, natsCreds].map(read));
  const { credsAuthenticator } = await import('@nats-io/transport-node');
  const nats = {
    ...((ca ?? cert) !== undefined && { tls: { ca, cert, key } }),
    ...(user && { user, pass }),
    ...(token && { token }),
    ...(creds !== undefined && { authenticator: credsAuthenticator(Buffer.from(creds)) }),
  };
  return { servers, name, replicas, sync, leaseMs, capacity, nats };
}
