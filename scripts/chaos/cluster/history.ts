// Checks what callers were told of one counter.

export interface Operation {
  readonly kind: 'increment' | 'read';
  readonly askedMs: number;
  /** Both are missing if its outcome is unknown. One that is known not to have run is left out of the history. */
  answeredMs?: number;
  count?: number;
}

/**
 * Throws unless the operations can be put in one order that keeps to real time, in which each increment took effect at
 * most once, and each answered one exactly once. The counts fix that order, so no search is needed.
 */
export function requireLinearizable(name: string, operations: readonly Operation[], finalCount: number): void {
  const fail = (problem: string): never => {
    throw new Error(`${name} ${problem}.`);
  };
  const answered = operations.filter(({ count }) => count !== undefined);
  const increments = new Map<number, Operation>();
  for (const operation of answered) {
    const count = operation.count!;
    if (count > finalCount) fail(`gave ${count} and ended at ${finalCount}, so an answered call was lost`);
    if (operation.kind === 'read') continue;
    if (increments.has(count)) fail(`gave ${count} to two increments, so one was lost`);
    increments.set(count, operation);
  }

  // The counts that no one was given go to the increments of unknown outcome, the earliest first.
  const unknown = operations
    .filter(({ kind, count }) => kind === 'increment' && count === undefined)
    .sort((a, b) => b.askedMs - a.askedMs);
  const order: (Operation & { count: number })[] = answered.map((operation) => ({
    ...operation,
    count: operation.count!,
  }));
  for (let count = 1; count <= finalCount; count++) {
    if (increments.has(count)) continue;
    const candidate =
      unknown.pop() ?? fail(`ended at ${finalCount}, which is more than was asked for, so a call was doubled`);
    order.push({ ...candidate, count });
  }

  // Reads of one count may be in any order among themselves.
  const rank = ({ kind }: Operation): number => Number(kind === 'read');
  order.sort((a, b) => a.count - b.count || rank(a) - rank(b) || a.askedMs - b.askedMs);
  let latestAskedMs = -Infinity;
  for (const { kind, count, askedMs, answeredMs = Infinity } of order) {
    if (answeredMs < latestAskedMs)
      fail(`gave ${count} to a ${kind} before an earlier count had even been asked for, so some answer was stale`);
    latestAskedMs = Math.max(latestAskedMs, askedMs);
  }
}
