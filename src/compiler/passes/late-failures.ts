import { bodiesOf, type Statement } from '../ir/typed.js';
import type { Ranges } from './ranges/range.js';

/** Finds the `canStillFail` tests after which no check of their attempt can fail. Their undo logging can go. */
export function findPastLastFailure(body: readonly Statement[], ranges: Ranges): Set<Statement> {
  const safe = new Set<Statement>();
  let sinceFailure: Statement[] = [];

  /** Returns whether the statements can fail. It goes by program order, so it treats `else` as following `then`. */
  const scan = (statements: readonly Statement[], exits: readonly number[]): boolean => {
    let fails = false;
    for (const statement of statements) {
      if (!ranges.operandsOf(statement)) continue;
      if (statement.kind === 'block' && statement.attempt) {
        scan(statement.body, [statement.label]);
        for (const test of sinceFailure.splice(0)) safe.add(test);
      } else if (statement.kind === 'op' && statement.op === 'canStillFail') {
        sinceFailure.push(statement);
      } else {
        let inner = false;
        const innerExits =
          statement.kind === 'block' && statement.onlyFailuresLeave ? [...exits, statement.label] : exits;
        for (const each of bodiesOf(statement)) inner = scan(each, innerExits) || inner;
        const jumps = statement.kind === 'jump' && exits.includes(statement.label);
        // A check early in a loop comes after all that the previous iteration did.
        if (jumps || (inner && statement.kind === 'loop')) sinceFailure = [];
        fails ||= inner || jumps;
      }
    }
    return fails;
  };
  scan(body, []);
  return safe;
}
