import { GpuActorsError } from '../../base/errors.js';
import { revivedError, type PlainError } from '../../base/plain-error.js';
import { isShardOf, shardName, shardsOf, type ShardGroup, type TypeKind } from '../../sharding/links/network.js';
import type { Announcement, Heartbeat } from './announcement.js';

/** A member that has been silent this long is no longer told from one that was never heard of. */
const FORGOTTEN_MS = 10 * 60_000;

interface Owner {
  readonly silo: string;
  readonly epoch: number;
  /** Both together, which no other owner of the shard has had. */
  readonly id: string;
}

/** What a member knows of the others, from their heartbeats. It has its own time, which stops while it is cut off. */
export class Directory {
  /** The live ones, the oldest first. */
  silos: readonly Announcement[] = [];
  protected readonly leaseMs: number;
  readonly #heard = new Map<string, { readonly last: Heartbeat; readonly atMs: number }>();
  /** Each type's shard group. It is kept when a silo goes, so that calls wait for a type whose silos are restarting. */
  readonly #groups = new Map<string, ShardGroup>();
  readonly #sending = new Set<string>();
  #owners = new Map<string, Owner>();
  #nowMs = 0;
  readonly #listeners = new Set<() => void>();

  constructor(leaseMs: number) {
    this.leaseMs = leaseMs;
  }

  /** The silo that lays the shards out. */
  get leader(): Announcement | undefined {
    return this.silos.find(({ isLeaving }) => !isLeaving);
  }

  /** Takes a heartbeat, and gives whether it changed anything but the member's time of last contact. */
  protected hear(heartbeat: Heartbeat | Announcement): boolean {
    const before = this.#heard.get(heartbeat.member)?.last as Partial<Announcement> | undefined;
    if (before?.isGone) return false;
    const wasAlive = this.isAlive(heartbeat.member);
    this.#heard.set(heartbeat.member, { last: heartbeat, atMs: this.#nowMs });
    if (!('offers' in heartbeat)) return false;
    for (const { kind, name, pool, sending } of before?.offers ? [] : heartbeat.offers) {
      this.#groups.set(`${kind} ${name}`, pool);
      for (const signature of sending) this.#sending.add(signature);
    }
    if (wasAlive && !heartbeat.isGone && before?.revision === heartbeat.revision) return false;
    this.#update();
    return true;
  }

  protected advance(elapsedMs: number): void {
    this.#nowMs += elapsedMs;
    for (const [member, { atMs }] of this.#heard) if (this.#nowMs - atMs > FORGOTTEN_MS) this.#heard.delete(member);
    this.#update();
  }

  silenceMs(member: string): number {
    const heard = this.#heard.get(member);
    return heard?.last.isGone ? Infinity : this.#nowMs - (heard?.atMs ?? 0);
  }

  /** A member that has never been heard of may have only just started, so it gets one lease from the first time of asking. */
  isAlive(member: string): boolean {
    if (!this.#heard.has(member))
      this.#heard.set(member, { last: { member, leaseMs: this.leaseMs, oldestTransaction: 0 }, atMs: this.#nowMs });
    return this.silenceMs(member) < this.#heard.get(member)!.last.leaseMs;
  }

  isTransactionOver(member: string, number: number): boolean {
    return !this.isAlive(member) || number < (this.#heard.get(member)?.last.oldestTransaction ?? 0);
  }

  ownerOf(shard: string): Owner | undefined {
    return this.#owners.get(shard);
  }

  ownerIdOf(shard: string): string | undefined {
    return this.#owners.get(shard)?.id;
  }

  shardsOf(kind: TypeKind): string[] {
    return [...new Set([...this.#groups.values()].flatMap(shardsOf))].filter((shard) => isShardOf(kind, shard));
  }

  sends(signature: string): boolean {
    return this.#sending.has(signature);
  }

  groupOf(kind: TypeKind, name: string): ShardGroup {
    const group = this.#groups.get(`${kind} ${name}`);
    if (!group)
      throw new GpuActorsError(
        'UNKNOWN_ACTOR',
        `This cluster does not host ${name}. List it in some silo's startSilo({ actors }).`,
      );
    const problem = this.problemOf(shardName(group, 0));
    if (problem && shardsOf(group).every((shard) => this.problemOf(shard))) throw revivedError(problem);
    return group;
  }

  problemOf(shard: string): PlainError | undefined {
    return this.leader?.layout?.problems[shard];
  }

  watch(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  #update(): void {
    this.silos = [...this.#heard.values()]
      .flatMap(({ last }) => ('offers' in last && this.isAlive(last.member) ? [last as Announcement] : []))
      .sort((a, b) => a.startedMs - b.startedMs || (a.member < b.member ? -1 : 1));
    const [before, owners] = [this.#owners, new Map<string, Owner>()];
    for (const { member, holdings } of this.silos) {
      for (const [shard, { epoch }] of Object.entries(holdings))
        if (epoch > (owners.get(shard)?.epoch ?? 0))
          owners.set(shard, { silo: member, epoch, id: `${member} ${epoch}` });
    }
    this.#owners = owners;
    if (owners.size !== before.size || [...owners].some(([shard, { id }]) => before.get(shard)?.id !== id))
      for (const listener of [...this.#listeners]) listener();
  }
}
