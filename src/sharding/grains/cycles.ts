import type { CallTable } from '../../grains/call-table.js';
import { breakCycle, findCycles, graphOf, isStalled, nodeOf, type Waiter, type WaitNode } from '../../grains/cycles.js';
import { Mailbox } from '../../grains/mailbox.js';
import { ask, timeoutSignal } from '../links/network.js';
import { nameOfWaiter, type ShardAccess } from './cluster-attempt.js';

/** How long a call waits before it is suspected of being in a cycle. */
const SUSPECT_MS = 250;
const ANSWER_MS = 1000;

/** One shard's part of the cluster's graph of who waits for whom. */
export interface Waits {
  readonly nodes: [name: string, WaitNode][];
  readonly edges: [from: string, to: string[]][];
}

/** Looks for cycles of calls across shards, while one of this shard's calls is stalled. */
export class CycleSearch {
  readonly #shard: string;
  readonly #calls: CallTable;
  readonly #access: ShardAccess;
  /** From monotonic to epoch time. It is read once, so that every shard that asks gets the same time for a call. */
  readonly #offsetMs: number;
  /** The shards' parts are from different moments, so a cycle counts only if the last search found it too. */
  #suspected = new Set<string>();
  #nextMs = 0;

  constructor(shard: string, calls: CallTable, access: ShardAccess) {
    this.#shard = shard;
    this.#calls = calls;
    this.#access = access;
    this.#offsetMs = access.member.clock.now() - access.member.clock.monotonicMs();
  }

  /** This shard's part of the graph. It fills `own` with its waiters, by name. */
  waits(own = new Map<string, Waiter>()): Waits {
    const nameOf = (waiter: Waiter): string => {
      if (typeof waiter === 'string') return waiter;
      const name =
        waiter instanceof Mailbox ? JSON.stringify([waiter.type.id, waiter.key]) : nameOfWaiter(this.#access, waiter);
      own.set(name, waiter);
      return name;
    };
    const graph = graphOf(this.#calls.list(), this.#access.member.clock.monotonicMs() - SUSPECT_MS);
    const edges: Waits['edges'] = Array.from(graph, ([from, to]) => [nameOf(from), to.map(nameOf)]);
    return { edges, nodes: Array.from(own, ([name, waiter]) => [name, nodeOf(waiter, this.#offsetMs)]) };
  }

  async search(): Promise<void> {
    const { member } = this.#access;
    const nowMs = member.clock.monotonicMs();
    if (nowMs < this.#nextMs || !this.#calls.list().some((call) => isStalled(call, nowMs - SUSPECT_MS))) return;
    this.#nextMs = Infinity;
    const timeout = timeoutSignal(member.clock, ANSWER_MS);
    const others = member.shardsOf('grain').filter((shard) => shard !== this.#shard && member.ownerIdOf(shard));
    const answers = await Promise.all(others.map((shard) => ask(member, shard, { op: 'waits' }, timeout)));
    this.#breakCycles(answers.flatMap((answer) => (answer?.value as Waits | undefined) ?? []));
    // A search takes time in proportion to the calls, so it is made less often when they are many.
    this.#nextMs = member.clock.monotonicMs() + this.#calls.count / 10;
  }

  #breakCycles(others: readonly Waits[]): void {
    const own = new Map<string, Waiter>();
    const parts = [...others, this.waits(own)];
    const nodes = new Map(parts.flatMap((part) => part.nodes));
    const graph = new Map<string, string[]>();
    for (const [from, to] of parts.flatMap(({ edges }) => edges).sort(([a], [b]) => Number(a > b) - Number(a < b)))
      graph.set(from, graph.get(from)?.concat(to) ?? to);
    const before = this.#suspected;
    this.#suspected = new Set();
    for (const cycle of findCycles(graph, (name) => nodes.get(name)?.kind === 'pool')) {
      const id = cycle.toSorted().join('\n');
      this.#suspected.add(id);
      if (before.has(id))
        breakCycle(cycle.map((name) => ({ kind: 'transaction', ...nodes.get(name), name, own: own.get(name) })));
    }
  }
}
