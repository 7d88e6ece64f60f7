import type { CoreSetting } from '../actors/direct/core.js';
import { systemClock, type Clock } from '../base/clock.js';
import { GpuActorsError } from '../base/errors.js';
import { systemRandom, type Random } from '../base/random.js';
import type { DeadLetterBlock } from '../engine/dead-letters.js';
import { outlinePlan, requireType } from '../engine/plan.js';
import type { Behaviour } from '../schema/actor.js';
import { NO_TELEMETRY, type Telemetry } from '../telemetry/telemetry.js';
import { describeActors } from './actors/signatures.js';
import type { Envelope, Reply, Shard } from './links/envelope.js';
import { shardsOf, type Network, type ShardGroup, type TypeKind } from './links/network.js';

/** The network of a silo that has several devices and no cluster. Delivery is a function call. */
export class LocalNetwork implements Network {
  readonly member: string;
  lastName = 0;
  readonly isLocal = true;
  readonly closed = new AbortController();
  readonly telemetry: Telemetry;
  readonly clock: Clock;
  readonly random: Random;
  readonly group: ShardGroup;
  readonly announceDeadLetters: (block: DeadLetterBlock) => void;
  readonly shards = new Map<string, Shard>();
  readonly #listeners = new Set<() => void>();
  readonly #sending = new Set<string>();
  #behaviours: readonly Behaviour[] = [];

  constructor(
    shards: number,
    behaviours: readonly Behaviour[],
    { telemetry = NO_TELEMETRY, clock = systemClock, random = systemRandom }: CoreSetting,
    onDeadLetters: (block: DeadLetterBlock) => void,
  ) {
    this.member = random.bytes(8).toString('hex');
    this.telemetry = telemetry;
    this.clock = clock;
    this.random = random;
    this.group = { name: 'actors', size: shards };
    this.announceDeadLetters = onDeadLetters;
    this.#learn(behaviours);
  }

  add(name: string, shard: Shard): void {
    this.shards.set(name, shard);
    for (const listener of [...this.#listeners]) listener();
  }

  groupOf(_: unknown, name: string): ShardGroup {
    if (this.#behaviours.some(({ actor }) => actor.name === name)) return this.group;
    throw new GpuActorsError(
      'UNKNOWN_ACTOR',
      `This silo does not host ${name}. List its implementation in startSilo({ actors }).`,
    );
  }

  shardsOf(kind: TypeKind): string[] {
    return kind === 'actor' ? shardsOf(this.group) : [];
  }

  noteReplacement(behaviour: Behaviour): void {
    const { id } = requireType(outlinePlan(this.#behaviours), behaviour.actor);
    this.#learn(this.#behaviours.with(id, behaviour));
  }

  sends(signature: string): boolean {
    return this.#sending.has(signature);
  }

  ownerIdOf(shard: string): string | undefined {
    return this.shards.has(shard) ? this.member : undefined;
  }

  deliver(envelope: Envelope, onReply: (reply: Reply) => void): void {
    void (this.shards.get(envelope.shard)?.receive(envelope) ?? Promise.resolve('again' as const)).then(onReply);
  }

  watch(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  silenceMs(member: string): number {
    return this.isAlive(member) ? 0 : Infinity;
  }

  /** Only this process is alive. Any other member was an earlier one with the same storage. */
  isAlive(member: string): boolean {
    return member === this.member;
  }

  #learn(behaviours: readonly Behaviour[]): void {
    for (const { sending } of describeActors(behaviours)) for (const signature of sending) this.#sending.add(signature);
    this.#behaviours = behaviours;
  }
}
