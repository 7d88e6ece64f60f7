// Finds calls that wait for each other, and ends the wait. A cluster joins its shards' graphs, and uses the same remedy.

import { GpuActorsError } from '../base/errors.js';
import { Attempt } from './attempt.js';
import { Call, nameOfGrain } from './call.js';
import { Mailbox } from './mailbox.js';

/**
 * A running call or a transaction waits for the calls that it has made. A call that has not begun waits for its mailbox.
 * A mailbox waits for its running calls, and for the transaction that has locked it. A string names a waiter elsewhere.
 */
export type Waiter = Call | Attempt | Mailbox | string;

/** What the remedy needs to know of a waiter. It is plain data, since shards send it to each other. */
export interface WaitNode {
  /** `pool` is the mailbox of a stateless worker. */
  readonly kind: 'running' | 'waiting' | 'mailbox' | 'pool' | 'transaction';
  readonly label?: string;
  readonly id?: number;
  readonly madeMs?: number;
  /** A waiting call that could run beside the running ones. */
  readonly isAdmissible?: boolean;
}

/** Whether a call has kept another waiting for long enough to look for a cycle. A call that has a caller is timed as it is made. */
export const isStalled = (call: Call, madeByMs: number): boolean =>
  !call.activation && call.caller !== undefined && call.madeMs! <= madeByMs;

/** Breaks the cycles among a lone silo's calls. Those made after `madeByMs` have not waited long enough to count. */
export function breakCycles(calls: readonly Call[], madeByMs: number): void {
  if (!calls.some((call) => isStalled(call, madeByMs))) return;
  for (const cycle of findCycles(graphOf(calls, madeByMs), hasWorkers))
    breakCycle(cycle.map((own) => ({ ...nodeOf(own), name: '', own })));
}

export function graphOf(calls: readonly Call[], madeByMs: number): Map<Waiter, Waiter[]> {
  const graph = new Map<Waiter, Waiter[]>();
  const link = (from: Waiter | undefined, to: Waiter): void => {
    if (from && !hasEnded(from) && !hasEnded(to) && !graph.get(from)?.push(to)) graph.set(from, [to]);
  };
  for (const attempt of new Set(calls.map((call) => call.transaction as Attempt | undefined)))
    if (attempt) link(attempt.caller as Waiter | undefined, attempt);
  for (const mailbox of new Set(calls.map((call) => call.mailbox as Mailbox)))
    if (mailbox.lockedBy) link(mailbox, mailbox.lockedBy as Attempt);
  for (const call of calls) {
    const mailbox = call.mailbox as Mailbox;
    if (call.activation) link(mailbox, call);
    else if (!isStalled(call, madeByMs)) continue;
    // The lock holder's own calls wait only for what is running there.
    else if (!call.transaction || call.transaction !== mailbox.lockedBy) link(call, mailbox);
    else for (const running of mailbox.activations[0].running) link(call, running);
    if (!call.abandoned) link(call.caller as Waiter | undefined, call);
  }
  return graph;
}

const hasEnded = (waiter: Waiter | undefined): boolean =>
  (waiter instanceof Call || waiter instanceof Attempt) && waiter.ended;

const hasWorkers = (waiter: Waiter): boolean => waiter instanceof Mailbox && waiter.type.maxWorkers > 1;

/** `offsetMs` turns this host's monotonic time into one that other silos can compare. */
export function nodeOf(waiter: Waiter, offsetMs = 0): WaitNode {
  if (waiter instanceof Mailbox) return { kind: hasWorkers(waiter) ? 'pool' : 'mailbox' };
  if (!(waiter instanceof Call)) return { kind: 'transaction' };
  const label = `${nameOfGrain(waiter)}.${waiter.method.name}()`;
  if (waiter.activation) return { kind: 'running', label };
  const isAdmissible = (waiter.mailbox as Mailbox).activationOutOfTurn(waiter) !== undefined;
  return { kind: 'waiting', label, id: waiter.id, madeMs: offsetMs + waiter.madeMs!, isAdmissible };
}

/**
 * Ends a cycle in the gentlest way: it starts a call out of turn, or else rolls a transaction back, or else rejects the
 * newest waiting call. Every shard makes the same choice, and only the one that has the waiter as its `own` acts.
 */
export function breakCycle(cycle: readonly (WaitNode & { name: string; own: Waiter | undefined })[]): void {
  // Breaking an earlier cycle may have broken this one.
  if (cycle.some(({ own }) => hasEnded(own))) return;
  const byName = (a: { name: string }, b: { name: string }): number =>
    Number(a.name > b.name) - Number(a.name < b.name);
  const waiting = cycle
    .filter(({ kind }) => kind === 'waiting')
    .sort((a, b) => b.madeMs! - a.madeMs! || byName(a, b) || b.id! - a.id!);
  const admissible = waiting.find(({ isAdmissible }) => isAdmissible);
  const [locked] = cycle
    .filter(({ kind }, i) => kind === 'mailbox' && cycle[(i + 1) % cycle.length].kind === 'transaction')
    .sort(byName);
  if (waiting.length === 0) return;
  if (!admissible && locked) return (locked.own as Mailbox | undefined)?.lockedBy?.yield();
  const call = (admissible ?? waiting[0]).own as Call | undefined;
  if (!call || call.activation) return;
  if (admissible) return (call.mailbox as Mailbox).startOutOfTurn(call);
  const after = cycle.indexOf(waiting[0]) + 1;
  call.giveUp(cycleError([...cycle.slice(after), ...cycle.slice(0, after)].flatMap(({ label }) => label ?? [])));
}

/** Removes the waiters that will finish. A stateless worker's mailbox will if any of its calls does; others need all. */
function removeFinishing<T>(graph: Map<T, T[]>, hasWorkers: (waiter: T) => boolean): void {
  const unfinished = new Map<T, number>();
  const waitersOf = new Map<T, T[]>();
  for (const [from, targets] of graph) {
    unfinished.set(from, hasWorkers(from) ? 1 : targets.length);
    for (const to of targets) if (!waitersOf.get(to)?.push(from)) waitersOf.set(to, [from]);
  }
  const finishing = [...waitersOf.keys()].filter((waiter) => !graph.has(waiter));
  for (const waiter of finishing) {
    graph.delete(waiter);
    for (const from of waitersOf.get(waiter) ?? []) {
      unfinished.set(from, unfinished.get(from)! - 1);
      if (unfinished.get(from) === 0) finishing.push(from);
    }
  }
}

/** A depth-first search that consumes the graph. It has a stack of its own, since chains of calls can be long. */
export function* findCycles<T>(graph: Map<T, T[]>, hasWorkers: (waiter: T) => boolean): Generator<T[]> {
  removeFinishing(graph, hasWorkers);
  const seen = new Set<T>();
  for (const root of graph.keys()) {
    if (seen.has(root)) continue;
    seen.add(root);
    const path = [root];
    const depths = new Map([[root, 0]]);
    while (path.length > 0) {
      const next = graph.get(path.at(-1)!)?.pop();
      if (!next) depths.delete(path.pop()!);
      else if (depths.has(next)) yield path.slice(depths.get(next));
      else if (!seen.has(next)) {
        seen.add(next);
        depths.set(next, path.push(next) - 1);
      }
    }
  }
}

function cycleError(names: string[]): Error {
  if (names.length > 12) names.splice(6, names.length - 12, '…');
  return new GpuActorsError(
    'CALL_CYCLE',
    `These calls wait for each other, so the last was not run: ${names.join(' → ')}. Make one of the grains reentrant, or make one of the calls with { detached: true } and do not await it.`,
  );
}
