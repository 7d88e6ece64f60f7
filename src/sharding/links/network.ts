import { onAbort } from '../../base/abort.js';
import { sleep, type Clock } from '../../base/clock.js';
import type { PlainError } from '../../base/plain-error.js';
import type { Random } from '../../base/random.js';
import type { DeadLetterBlock } from '../../engine/dead-letters.js';
import type { Behaviour } from '../../schema/actor.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import { unordered, type Answer, type Envelope, type Reply, type Request } from './envelope.js';

export type TypeKind = 'actor' | 'grain';

/** Some types, whose keys are spread over `size` shards that go to like devices. */
export interface ShardGroup {
  readonly name: string;
  readonly size: number;
}

/** The name under which named streams are hosted, as if they were a grain class. No class can have it. */
export const STREAMS = '';

export const shardName = (group: ShardGroup, index: number): string => `${group.name}-${index}`;

/** Whether a shard hosts types of this kind. A shard group's name starts with its kind. */
export const isShardOf = (kind: TypeKind, shard: string): boolean => shard.startsWith(kind);

export const shardsOf = (group: ShardGroup): string[] =>
  Array.from({ length: group.size }, (_, i) => shardName(group, i));

/** How callers and shards reach shards: in one process, or across a cluster. */
export interface Network {
  /** This process's name on it. */
  readonly member: string;
  /** The counter behind `uniqueName`. */
  lastName: number;
  /** Whether every shard is in this process for good, so that requests may hold more than plain data. */
  readonly isLocal: boolean;
  readonly telemetry: Telemetry;
  /** All that uses the network takes its time and randomness from these. */
  readonly clock: Clock;
  readonly random: Random;
  /** Fires once nothing can be delivered any more. */
  readonly closed: { readonly signal: AbortSignal };
  /** The shards of a type. It throws if no silo could host it. */
  groupOf(kind: TypeKind, name: string): ShardGroup;
  /** The shards of all types of one kind, with or without an owner. */
  shardsOf(kind: TypeKind): string[];
  /** Why no silo can open a shard, if that is so. */
  problemOf?(shard: string): PlainError | undefined;
  /** Whether any silo's handler for a message sends, or sets a timer. */
  sends(signature: string): boolean;
  /** Changes whenever a shard gets a new owner, and is nothing while it has none. */
  ownerIdOf(shard: string): string | undefined;
  /** Makes one try. `onReply` is called once, after this returns, but may never be if the shard's owner changes. */
  deliver(envelope: Envelope, onReply: (reply: Reply) => void): void;
  /** Calls `listener` when some shard's owner has changed, until the function that it gives is called. */
  watch(listener: () => void): () => void;
  /** For how long nothing has been heard of a member. */
  silenceMs(member: string): number;
  isAlive(member: string): boolean;
  /** Tells the unnamed readers of dead letters, wherever they are. */
  announceDeadLetters(block: DeadLetterBlock): void;
  /** Learns which of a type's new handlers send, and throws if they do not compile. Only a local network has it. */
  noteReplacement?(behaviour: Behaviour): void;
}

/** A network of several processes, whose members also tell each other how far their transactions have got. */
export interface ClusterNetwork extends Network {
  /** The numbers of the transactions that this member runs, in rising order, and the last that it gave out. */
  readonly transactions: Set<number>;
  lastTransaction: number;
  isTransactionOver(member: string, number: number): boolean;
}

/** A name that nothing else in the cluster has. It starts with its member's. */
export const uniqueName = (network: Network): string => `${network.member}.${++network.lastName}`;
/** Whether a sender is a caller, with a `uniqueName`, and not a shard. */
export const isCaller = (name: string): boolean => name.includes('.');
export const memberOf = (name: string): string => name.slice(0, name.indexOf('.'));

const RETRY_MS = 50;
const TELL_MS = 30_000;

/** `AbortSignal.timeout`, by the given clock. */
export function timeoutSignal(clock: Clock, timeoutMs: number): AbortSignal {
  const controller = new AbortController();
  clock.after(timeoutMs, () => controller.abort());
  return controller.signal;
}

/** Repeats an unordered, idempotent request until it is answered. It gives nothing once the signal has fired. */
export async function ask<R extends Request>(
  network: Network,
  shard: string,
  request: R,
  signal: AbortSignal,
): Promise<Answer | undefined> {
  const signals = [signal, network.closed.signal];
  const isOver = (): boolean => signals.some(({ aborted }) => aborted);
  while (!isOver()) {
    const ownerId = network.ownerIdOf(shard);
    const reply = await new Promise<Reply>((resolve) => {
      const giveUp = (): void => end('again');
      const end = (outcome: Reply): void => (watches.forEach((unwatch) => unwatch()), resolve(outcome));
      const watches = [
        network.watch(() => network.ownerIdOf(shard) !== ownerId && giveUp()),
        ...signals.map((each) => onAbort(each, giveUp)),
      ];
      if (ownerId) network.deliver(unordered(shard, network.member, request), end);
    });
    if (reply !== 'again') return reply;
    if (ownerId && ownerId === network.ownerIdOf(shard) && !isOver()) await sleep(network.clock, RETRY_MS);
  }
  return undefined;
}

/** Makes such a request in the background, where its loss would do little harm. */
export const tell = <R extends Request>(network: Network, shard: string, request: R): void =>
  void ask(network, shard, request, timeoutSignal(network.clock, TELL_MS));
