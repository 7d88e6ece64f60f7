import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import { Attempt } from './attempt.js';
import { Call } from './call.js';
import type { Host } from './host.js';
import { Mailbox } from './mailbox.js';

/**
 * A running call or a transaction waits for the calls that it has made. A call that has not begun waits for its mailbox.
 * A mailbox waits for its running calls, and for the transaction that holds it.
 */
export type Waiter = Call | Attempt | Mailbox;

/** Ends each wait that could never end. Calls made after `madeByMs` have not waited long enough to be counted. */
export function breakCycles(host: Host, madeByMs: number): void {
  for (const cycle of findCycles(withoutWorkingPools(graphOf(host, madeByMs), isPool))) {
    const waiting = cycle.filter((waiter): waiter is Call => waiter instanceof Call && !waiter.activation);
    // Breaking an earlier cycle may have broken this one.
    if (waiting.length === 0 || cycle.some((waiter) => !(waiter instanceof Mailbox) && waiter.ended)) continue;
    if (waiting.some((call) => call.mailbox!.admitOutOfTurn(call))) continue;
    const holder = cycle.find(
      (waiter, i): waiter is Attempt => waiter instanceof Attempt && cycle.at(i - 1) instanceof Mailbox,
    );
    if (holder) holder.yield();
    else {
      const last = waiting.reduce((a, b) => (a.id > b.id ? a : b));
      const calls = cycle.filter((waiter) => waiter instanceof Call);
      host.watchdog.giveUp(last, cycleError(calls.map(nameOfCall), calls.indexOf(last)));
    }
  }
}

/** `foreignCallerOf` gives what stands for a caller that this host does not have. */
export function graphOf<Foreign = never>(
  host: Host,
  madeByMs: number,
  foreignCallerOf?: (call: Call) => Foreign | undefined,
): Map<Waiter | Foreign, Waiter[]> {
  const graph = new Map<Waiter | Foreign, Waiter[]>();
  const link = (from: Waiter | Foreign | undefined, to: Waiter): void => {
    if (from && !graph.get(from)?.push(to)) graph.set(from, [to]);
  };
  const calls = host.watchdog.calls();
  const callers = new Map<number, Waiter>(host.transactions.attempts);
  for (const call of calls) if (call.activation) callers.set(call.id, call);
  for (const attempt of host.transactions.attempts.values()) {
    link(callers.get(attempt.callerId), attempt);
    for (const mailbox of attempt.held) link(mailbox, attempt);
  }
  for (const call of calls) {
    const mailbox = call.mailbox!;
    const caller = call.abandoned ? undefined : (callers.get(call.callerId) ?? foreignCallerOf?.(call));
    if (call.activation) {
      link(mailbox, call);
      link(caller, call);
    } else if (caller && call.madeMs <= madeByMs) {
      link(caller, call);
      // The holder's own calls wait only for what is running there.
      if (!call.transaction || call.transaction.id !== mailbox.holder?.id) link(call, mailbox);
      else for (const running of mailbox.activations[0].running) link(call, running);
    }
  }
  return graph;
}

export const isPool = (waiter: Waiter): boolean => waiter instanceof Mailbox && waiter.type.poolSize > 1;

/** A pool is stuck only if all its workers are, so one that has a worker who will finish waits for nothing. */
export function withoutWorkingPools<T>(graph: Map<T, T[]>, isPool: (waiter: T) => boolean): Map<T, T[]> {
  const unfinished = new Map<T, number>();
  const waitersOf = new Map<T, T[]>();
  for (const [from, targets] of graph) {
    unfinished.set(from, isPool(from) ? 1 : targets.length);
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
  return graph;
}

/** A depth-first search with a stack of its own, since chains of calls can be long. */
export function* findCycles<T>(graph: Map<T, T[]>): Generator<T[]> {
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

export const nameOfCall = ({ type, key, method }: Call): string => `${type.id}(${describe(key)}).${method.name}()`;

/** `victim` is the position among a cycle's calls of the one that is not run. */
export function cycleError(calls: readonly string[], victim: number): Error {
  const names = [...calls.slice(victim + 1), ...calls.slice(0, victim + 1)];
  if (names.length > 12) names.splice(6, names.length - 12, '…');
  return new GpuActorsError(
    'CALL_CYCLE',
    `These calls wait for each other, so the last was not run: ${names.join(' → ')}. Make one of the grains reentrant, or make one of the calls with { detached: true } and do not await it.`,
  );
}
