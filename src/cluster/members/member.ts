import { randomBytes } from 'node:crypto';
import { clearInterval, setInterval } from 'node:timers';
import type { DeadLetter } from '../../actors/types.js';
import { systemClock } from '../../base/clock.js';
import { plainError, revivedError, type PlainError } from '../../base/plain-error.js';
import { systemRandom } from '../../base/random.js';
import type { Envelope, Reply } from '../../sharding/links/envelope.js';
import type { ClusterNetwork, ShardGroup, TypeKind } from '../../sharding/links/network.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import { broadcast, onBroadcast } from '../nats/broadcast.js';
import type { Nats } from '../nats/connection.js';
import { Exchange } from '../nats/exchange.js';
import type { Announcement, Heartbeat } from './announcement.js';
import { Directory } from './directory.js';

const BEATS_PER_LEASE = 10;
const MAX_BEAT_MS = 500;

/** What a silo adds to a member. */
export interface Tenant {
  announcement(): Omit<Announcement, keyof Heartbeat>;
  serve(envelope: Envelope): Promise<Reply>;
  /** Called at each of its heartbeats, and when another silo has news. */
  review(): void;
}

type PlainLetter = Omit<DeadLetter, 'error'> & { error: PlainError };

/** One process's place in a cluster, whether it is a silo or only calls. */
export class Member implements ClusterNetwork {
  readonly member = randomBytes(8).toString('hex');
  readonly isLocal = false;
  readonly clock = systemClock;
  readonly random = systemRandom;
  readonly telemetry: Telemetry;
  readonly closed = new AbortController();
  readonly directory = new Directory(() => this.#notify());
  /** The numbers of the transactions that it runs, in rising order. */
  readonly transactions = new Set<number>();
  lastTransaction = 0;
  onDeadLetter: (letter: DeadLetter) => void = () => {};
  readonly #leaseMs: number;
  readonly #beatMs: number;
  readonly #nats: Nats;
  readonly #exchange: Exchange;
  readonly #listeners = new Set<() => void>();
  readonly #timer: NodeJS.Timeout;
  #tenant: Tenant | undefined;
  #hasHeardItself = false;

  constructor(nats: Nats, leaseMs: number, telemetry: Telemetry) {
    this.telemetry = telemetry;
    this.#leaseMs = leaseMs;
    this.#beatMs = Math.min(MAX_BEAT_MS, leaseMs / BEATS_PER_LEASE);
    this.#nats = nats;
    this.#exchange = new Exchange(nats, this.member, (envelope) => this.#serve(envelope));
    onBroadcast<Announcement>(this.#nats, 'silos', (announcement) => this.#hear(announcement));
    onBroadcast<PlainLetter>(this.#nats, 'dead-letters', (letter) =>
      this.onDeadLetter({ ...letter, error: revivedError(letter.error) }),
    );
    onBroadcast(this.#nats, `echo.${this.member}`, () => (this.#hasHeardItself = true));
    this.#timer = setInterval(() => this.#beat(), this.#beatMs);
    void nats.report(telemetry.logger);
    broadcast(this.#nats, 'roll-call', this.member);
    this.announce();
  }

  /** Makes it a silo. */
  host(tenant: Tenant): void {
    this.#tenant = tenant;
    onBroadcast<Heartbeat>(this.#nats, 'callers', (heartbeat) => this.directory.hear(heartbeat));
    onBroadcast(this.#nats, 'roll-call', () => this.announce());
    this.announce();
  }

  announce(isGone = false): void {
    if (this.closed.signal.aborted) return;
    const [oldestTransaction = this.lastTransaction + 1] = this.transactions;
    const heartbeat = {
      member: this.member,
      leaseMs: this.#leaseMs,
      oldestTransaction,
      isGone,
      ...this.#tenant?.announcement(),
    };
    broadcast(this.#nats, this.#tenant ? 'silos' : 'callers', heartbeat);
    this.directory.hear(heartbeat);
  }

  groupOf(kind: TypeKind, name: string): ShardGroup {
    return this.directory.groupOf(kind, name);
  }

  problemOf(shard: string): PlainError | undefined {
    return this.directory.problemOf(shard);
  }

  sends(signature: string): boolean {
    return this.directory.sends(signature);
  }

  ownerIdOf(shard: string): string | undefined {
    return this.directory.ownerOf(shard)?.tenure;
  }

  deliver(envelope: Envelope, onReply: (reply: Reply) => void): void {
    const silo = this.directory.ownerOf(envelope.shard)?.silo;
    if (silo && silo !== this.member) this.#exchange.request(silo, envelope, onReply);
    else void this.#serve(envelope).then(onReply);
  }

  watch(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  silenceMs(member: string): number {
    return this.directory.silenceMs(member);
  }

  isAlive(member: string): boolean {
    return this.directory.isAlive(member);
  }

  announceDeadLetter(letter: DeadLetter): void {
    broadcast(this.#nats, 'dead-letters', { ...letter, error: plainError(letter.error) });
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#exchange.close();
    this.announce(true);
    this.closed.abort();
    await this.#nats.close();
  }

  #serve(envelope: Envelope): Promise<Reply> {
    return this.#tenant?.serve(envelope) ?? Promise.resolve('again');
  }

  #beat(): void {
    // A member that is frozen or cut off cannot tell who else is silent.
    if (this.#hasHeardItself) this.directory.pass(this.#beatMs);
    this.#hasHeardItself = false;
    broadcast(this.#nats, `echo.${this.member}`, null);
    this.#exchange.pulse(this.#leaseMs / this.#beatMs);
    this.#tenant?.review();
    this.announce();
  }

  #hear(announcement: Announcement): void {
    if (announcement.member !== this.member && this.directory.hear(announcement)) this.#tenant?.review();
  }

  #notify(): void {
    for (const listener of [...this.#listeners]) listener();
  }
}
