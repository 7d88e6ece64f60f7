import { sampleOf } from '../../actors/dead-letters.js';
import { every, KEEP_ALIVE, type Clock } from '../../base/clock.js';
import { plainError, revivedError, type PlainError } from '../../base/plain-error.js';
import type { Random } from '../../base/random.js';
import type { DeadLetter, DeadLetterBlock } from '../../engine/dead-letters.js';
import type { Envelope, Reply } from '../../sharding/links/envelope.js';
import type { ClusterNetwork } from '../../sharding/links/network.js';
import { broadcast, onBroadcast } from '../../sharding/transport/broadcast.js';
import { Sessions } from '../../sharding/transport/sessions.js';
import type { Transport } from '../../sharding/transport/transport.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import type { Announcement, Heartbeat } from './announcement.js';
import { Directory } from './directory.js';

const DEFAULT_LEASE_MS = 5000;
const HEARTBEATS_PER_LEASE = 10;
const MAX_HEARTBEAT_MS = 500;
/** A member that has not heard its own messages for this long takes itself to be cut off. */
const CUT_OFF_MS = 1500;

/** What a member that hosts shards has, and a client lacks. */
export interface ShardHost {
  announcement(): Omit<Announcement, keyof Heartbeat>;
  serve(envelope: Envelope): Promise<Reply>;
  /** Brings its shards into line with the layout. It is called at each heartbeat, and when another silo has changed. */
  reconcile(): void;
}

/** A dead letter as it is broadcast. */
type PlainDeadLetter = Omit<DeadLetter, 'error'> & { error: PlainError };

/** One process in a cluster, silo or client. It sends heartbeats, and delivers requests to the owners of shards. */
export class Member extends Directory implements ClusterNetwork {
  readonly member: string;
  readonly isLocal = false;
  readonly clock: Clock;
  readonly random: Random;
  readonly telemetry: Telemetry;
  readonly closed = new AbortController();
  readonly transactions = new Set<number>();
  lastTransaction = 0;
  lastName = 0;
  onDeadLetter: (letter: DeadLetter) => void = () => {};
  readonly #transport: Transport;
  readonly #sessions: Sessions;
  readonly #stopHeartbeats: () => void;
  #host: ShardHost | undefined;
  #hasHeardItself = false;
  /** The heartbeats since it last did, as time. So a pause of this process does not count. */
  #unheardMs = 0;

  constructor(transport: Transport, telemetry: Telemetry, leaseMs = DEFAULT_LEASE_MS) {
    super(leaseMs);
    this.member = transport.random.bytes(8).toString('hex');
    this.clock = transport.clock;
    this.random = transport.random;
    this.telemetry = telemetry;
    this.#transport = transport;
    this.#sessions = new Sessions(transport, this.member, (envelope) => this.#serve(envelope));
    onBroadcast<Announcement>(transport, 'silos', (announcement) => {
      if (announcement.member !== this.member && this.hear(announcement)) this.#host?.reconcile();
    });
    onBroadcast<PlainDeadLetter>(transport, 'dead-letters', (letter) =>
      this.onDeadLetter({ ...letter, error: revivedError(letter.error) }),
    );
    onBroadcast(transport, `echo.${this.member}`, () => (this.#hasHeardItself = true));
    const periodMs = Math.min(MAX_HEARTBEAT_MS, leaseMs / HEARTBEATS_PER_LEASE);
    this.#stopHeartbeats = every(this.clock, periodMs, () => this.#heartbeat(periodMs), KEEP_ALIVE);
    broadcast(transport, 'roll-call', this.member);
    this.announce();
  }

  get isCutOff(): boolean {
    return this.#unheardMs >= CUT_OFF_MS;
  }

  /** Makes this member a silo. */
  host(host: ShardHost): void {
    this.#host = host;
    onBroadcast<Heartbeat>(this.#transport, 'callers', (heartbeat) => this.hear(heartbeat));
    onBroadcast(this.#transport, 'roll-call', () => this.announce());
    this.announce();
  }

  /** Broadcasts a heartbeat now. */
  announce(isGone = false): void {
    if (this.closed.signal.aborted) return;
    const [oldestTransaction = this.lastTransaction + 1] = this.transactions;
    const own = { member: this.member, leaseMs: this.leaseMs, oldestTransaction, isGone };
    const heartbeat = { ...own, ...this.#host?.announcement() };
    broadcast(this.#transport, this.#host ? 'silos' : 'callers', heartbeat);
    this.hear(heartbeat);
  }

  deliver(envelope: Envelope, onReply: (reply: Reply) => void): void {
    const silo = this.ownerOf(envelope.shard)?.silo;
    if (silo && silo !== this.member) this.#sessions.request(silo, envelope, onReply);
    else void this.#serve(envelope).then(onReply);
  }

  announceDeadLetters(block: DeadLetterBlock): void {
    for (const letter of sampleOf(block))
      broadcast(this.#transport, 'dead-letters', { ...letter, error: plainError(letter.error) });
  }

  close(): void {
    this.#stopHeartbeats();
    this.#sessions.close();
    this.announce(true);
    this.closed.abort();
  }

  #serve(envelope: Envelope): Promise<Reply> {
    return this.#host?.serve(envelope) ?? Promise.resolve('again');
  }

  #heartbeat(periodMs: number): void {
    // A member that is frozen or cut off cannot tell who else is silent, so others' leases run only while it hears itself.
    if (this.#hasHeardItself) this.advance(periodMs);
    this.#unheardMs = this.#hasHeardItself ? 0 : this.#unheardMs + periodMs;
    this.#hasHeardItself = false;
    broadcast(this.#transport, `echo.${this.member}`, null);
    this.#sessions.heartbeat(this.leaseMs / periodMs);
    this.#host?.reconcile();
    this.announce();
  }
}
