import { Attempt } from '../../grains/attempt.js';
import { Call } from '../../grains/call.js';
import {
  cycleError,
  findCycles,
  graphOf,
  isPool,
  nameOfCall,
  withoutWorkingPools,
  type Waiter,
} from '../../grains/cycles.js';
import type { Host } from '../../grains/host.js';
import type { Mailbox } from '../../grains/mailbox.js';
import { ask, type ClusterNetwork } from '../links/network.js';
import { nameOfWaiter } from './grain-caller.js';
import type { Participant, ShareOfRun } from './participant.js';
import { nameOfTransaction } from './requests.js';

/** How long a call waits before it is suspected of being in a cycle. */
const SUSPECT_MS = 250;
const ANSWER_MS = 1000;

interface Node {
  readonly kind: 'running' | 'waiting' | 'mailbox' | 'pool' | 'transaction';
  readonly label?: string;
  /** Near enough to epoch milliseconds to compare across silos. */
  readonly madeMs?: number;
  /** A waiting call that could run beside the running ones. */
  readonly isAdmissible?: boolean;
}

/** One shard's part of the cluster's graph of who waits for whom. */
export interface Waits {
  readonly nodes: [name: string, Node][];
  readonly edges: [from: string, to: string[]][];
}

/** Ends waits that could never end, as a lone silo does. Each shard that finds a cycle picks the same remedy. */
export class CycleSearch {
  readonly #callers: WeakMap<Call, string | undefined>;
  readonly #shard: string;
  readonly #host: Host;
  readonly #member: ClusterNetwork;
  readonly #participant: Participant;
  /** The shards' parts are from different moments, so a cycle counts only if the last search found it too. */
  #suspected = new Set<string>();
  #nextMs = 0;

  constructor(
    shard: string,
    host: Host,
    member: ClusterNetwork,
    participant: Participant,
    callers: WeakMap<Call, string | undefined>,
  ) {
    this.#callers = callers;
    this.#shard = shard;
    this.#host = host;
    this.#member = member;
    this.#participant = participant;
  }

  /** `own` takes this shard's waiters by name. */
  waits(own = new Map<string, Waiter>()): Waits {
    const name = (waiter: Waiter | string): string => {
      if (typeof waiter === 'string') return waiter;
      own.set(this.#nameOf(waiter), waiter);
      return this.#nameOf(waiter);
    };
    const graph = graphOf(this.#host, this.#member.clock.monotonicMs() - SUSPECT_MS, (call) => this.#callers.get(call));
    const edges: Waits['edges'] = Array.from(graph, ([from, to]) => [name(from), to.map(name)]);
    for (const [transaction, { branch }] of this.#participant.shares)
      if (branch.tag.caller) edges.push([branch.tag.caller, [transaction]]);
    const epochMs = this.#member.clock.now() - this.#member.clock.monotonicMs();
    return { edges, nodes: Array.from(own, ([each, waiter]) => [each, nodeOf(waiter, epochMs)]) };
  }

  async patrol(): Promise<void> {
    const { watchdog } = this.#host;
    const isStalled = (call: Call): boolean =>
      !call.activation &&
      this.#callers.get(call) !== undefined &&
      this.#member.clock.monotonicMs() - call.madeMs >= SUSPECT_MS;
    if (this.#member.clock.monotonicMs() < this.#nextMs || !watchdog.calls().some(isStalled)) return;
    this.#nextMs = Infinity;
    const timeout = new AbortController();
    const { signal } = timeout;
    const cancel = this.#member.clock.after(ANSWER_MS, () => timeout.abort());
    const others = this.#member.directory.shardsOf('grain').filter((shard) => shard !== this.#shard);
    const answers = await Promise.all(others.map((shard) => ask(this.#member, shard, { op: 'waits' }, signal)));
    cancel();
    const own = new Map<string, Waiter>();
    this.#breakCycles(
      [...answers.flatMap((answer) => (answer?.value as Waits | undefined) ?? []), this.waits(own)],
      own,
    );
    // A search takes time in proportion to the calls, so it is made less often when they are many.
    this.#nextMs = this.#member.clock.monotonicMs() + watchdog.count / 10;
  }

  #breakCycles(parts: readonly Waits[], own: ReadonlyMap<string, Waiter>): void {
    const nodes = new Map(parts.flatMap((part) => part.nodes));
    const graph = new Map<string, string[]>();
    for (const [from, to] of parts.flatMap(({ edges }) => edges).sort(([a], [b]) => Number(a > b) - Number(a < b)))
      graph.set(from, graph.get(from)?.concat(to) ?? to);
    const before = this.#suspected;
    this.#suspected = new Set();
    for (const cycle of findCycles(withoutWorkingPools(graph, (name) => nodes.get(name)?.kind === 'pool'))) {
      const id = cycle.toSorted().join('\n');
      this.#suspected.add(id);
      if (before.has(id))
        this.#remedy(cycle.map((name) => ({ kind: 'transaction', ...nodes.get(name), name, own: own.get(name) })));
    }
  }

  #remedy(cycle: readonly (Node & { name: string; own: Waiter | undefined })[]): void {
    const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);
    const waiting = cycle
      .filter(({ kind }) => kind === 'waiting')
      .sort((a, b) => b.madeMs! - a.madeMs! || byName(a, b));
    const admissible = waiting.find(({ isAdmissible }) => isAdmissible);
    const [held] = cycle
      .filter(({ kind }, i) => kind === 'mailbox' && cycle[(i + 1) % cycle.length].kind === 'transaction')
      .sort(byName);
    const call = (admissible ?? waiting[0])?.own as Call | undefined;
    if (!admissible && held) return (held.own as Mailbox | undefined)?.holder?.yield();
    if (!call || call.ended || call.activation) return;
    if (admissible) return void call.mailbox!.admitOutOfTurn(call);
    const calls = cycle.filter(({ label }) => label !== undefined);
    this.#host.watchdog.giveUp(
      call,
      cycleError(
        calls.map(({ label }) => label!),
        calls.indexOf(waiting[0]),
      ),
    );
  }

  #nameOf(waiter: Waiter): string {
    if (waiter instanceof Attempt) return nameOfTransaction((waiter as ShareOfRun).branch.tag);
    return waiter instanceof Call ? nameOfWaiter(this.#member, waiter) : JSON.stringify([waiter.type.id, waiter.key]);
  }
}

function nodeOf(waiter: Waiter, epochMs: number): Node {
  if (waiter instanceof Attempt) return { kind: 'transaction' };
  if (!(waiter instanceof Call)) return { kind: isPool(waiter) ? 'pool' : 'mailbox' };
  const { activation, mailbox, transaction, madeMs } = waiter;
  if (activation) return { kind: 'running', label: nameOfCall(waiter) };
  const isAdmissible = !mailbox!.holder && !transaction && mailbox!.activations.some((each) => each.hasRoomFor(waiter));
  return { kind: 'waiting', label: nameOfCall(waiter), madeMs: epochMs + madeMs, isAdmissible };
}
