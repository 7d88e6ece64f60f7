import { setTimeout } from 'node:timers/promises';
import type { DeadLetter } from '../../actors/types.js';
import { onAbort } from '../../base/abort.js';
import type { Clock } from '../../base/clock.js';
import type { PlainError } from '../../base/plain-error.js';
import type { Random } from '../../base/random.js';
import type { Behaviour } from '../../schema/actor.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import type { Answer, Envelope, Reply, Request } from './envelope.js';

export type TypeKind = 'actor' | 'grain';

/** Some types, whose keys are spread over `size` shards that go to like devices. */
export interface ShardGroup {
  readonly name: string;
  readonly size: number;
}

/** The name under which named streams are hosted, as if they were a grain class. No class can have it. */
export const STREAMS = '';

export const shardName = (group: ShardGroup, index: number): string => `${group.name}-${index}`;

/** A pool's name starts with the kind of its types. */
export const isShardOf = (kind: TypeKind, shard: string): boolean => shard.startsWith(kind);

export const shardsOf = (group: ShardGroup): string[] =>
  Array.from({ length: group.size }, (_, i) => shardName(group, i));

/** How callers and shards reach shards: in one process, or over NATS. */
export interface Network {
  /** This process's name on it. */
  readonly member: string;
  /** Whether every shard is in this process for good, so that requests may hold more than plain data. */
  readonly isLocal: boolean;
  readonly telemetry: Telemetry;
  /** All that uses the network takes its time and randomness from these. */
  readonly clock: Clock;
  readonly random: Random;
  /** Fires once nothing can be delivered any more. */
  readonly closed: { readonly signal: AbortSignal };
  /** It throws if no silo could host the type. */
  groupOf(kind: TypeKind, name: string): ShardGroup;
  /** Why no silo can open a shard, if that is so. */
  problemOf?(shard: string): PlainError | undefined;
  /** Whether any silo's handler for a message sends. */
  sends(signature: string): boolean;
  /** Changes whenever a shard gets a new owner, and is nothing while it has none. */
  ownerIdOf(shard: string): string | undefined;
  /** `onReply` is called once at most, and not before this returns. It is called unless the tenure changes. */
  deliver(envelope: Envelope, onReply: (reply: Reply) => void): void;
  /** Calls `listener` when some tenure has changed, until the function that it gives is called. */
  watch(listener: () => void): () => void;
  /** For how long nothing has been heard of a member. */
  silenceMs(member: string): number;
  isAlive(member: string): boolean;
  announceDeadLetter(letter: DeadLetter): void;
  /** Only a local one has it. It throws if the handlers do not compile, and otherwise learns which of them send. */
  noteReplacement?(behaviour: Behaviour): void;
}

/** A network of several processes, whose members also tell each other how far their transactions have got. */
export interface ClusterNetwork extends Network {
  /** The numbers of the transactions that this member runs, in rising order, and the last that it gave out. */
  readonly transactions: Set<number>;
  lastTransaction: number;
  readonly directory: {
    /** The shards of all types of one kind. */
    shardsOf(kind: TypeKind): string[];
    isTransactionOver(member: string, number: number): boolean;
  };
}

let lastName = 0;
/** A name that nothing else in the cluster has, which says whose it is. */
export const uniqueName = ({ member }: Network): string => `${member}.${++lastName}`;
/** Whether a sender has such a name, as no shard does. */
export const isCaller = (name: string): boolean => name.includes('.');
export const memberOf = (name: string): string => name.slice(0, name.indexOf('.'));

const RETRY_MS = 50;
const TELL_MS = 30_000;

/** Makes a request that has no place in any order until it is answered. It gives nothing once the signal has fired. */
export async function ask<R extends Request>(
  network: Network,
  shard: string,
  request: R,
  signal: AbortSignal,
): Promise<Answer | undefined> {
  const signals = [signal, network.closed.signal];
  const isOver = (): boolean => signals.some(({ aborted }) => aborted);
  while (!isOver()) {
    const tenure = network.ownerIdOf(shard);
    const reply = await new Promise<Reply>((resolve) => {
      const giveUp = (): void => end('again');
      const end = (outcome: Reply): void => (watches.forEach((unwatch) => unwatch()), resolve(outcome));
      const watches = [
        network.watch(() => network.ownerIdOf(shard) !== tenure && giveUp()),
        ...signals.map((each) => onAbort(each, giveUp)),
      ];
      if (tenure)
        network.deliver({ shard, from: network.member, seq: 0, low: 0, done: [], leftMs: Infinity, request }, end);
    });
    if (reply !== 'again') return reply;
    if (tenure && tenure === network.ownerIdOf(shard) && !isOver()) await setTimeout(RETRY_MS);
  }
  return undefined;
}

/** The same, for a request whose loss does little harm. */
export const tell = <R extends Request>(network: Network, shard: string, request: R): void =>
  void ask(network, shard, request, AbortSignal.timeout(TELL_MS));
