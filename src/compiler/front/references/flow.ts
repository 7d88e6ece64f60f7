// A forward data-flow analysis over the notes in a kernel.

import type { Statement } from '../../ir/typed.js';
import type { Note } from './notes.js';

/** Something that may hold at a point of the program. A loop drops the facts about what its own iterations created. */
export interface Fact {
  readonly createdAt: number;
}

/** The facts at a point, or undefined where control cannot reach. */
type State<F> = readonly F[] | undefined;

export function union<F>(a: readonly F[], b: readonly F[]): readonly F[] {
  if (a === b || b.length === 0) return a;
  const all = new Set([...a, ...b]);
  return all.size === a.length ? a : [...all];
}

/** Calls `step` at each note with all the facts that can reach it on any path. It gives those that hold afterwards. */
export function followNotes<F extends Fact>(
  body: readonly Statement[],
  step: (note: Note, facts: readonly F[]) => readonly F[],
): void {
  const atLabel = new Map<number, State<F>>();
  const meet = (a: State<F>, b: State<F>): State<F> => (a && b ? union(a, b) : (a ?? b));

  function through(statement: Statement, facts: readonly F[]): State<F> {
    switch (statement.kind) {
      case 'note':
        return step(statement.note as Note, facts);
      case 'if':
        return meet(run(statement.then, facts), run(statement.else, facts));
      case 'jump':
        atLabel.set(statement.label, meet(atLabel.get(statement.label), facts));
        return undefined;
      case 'check':
        return statement.condition.is === 'constant' ? undefined : facts;
      case 'block':
        return meet(run(statement.body, facts), atLabel.get(statement.label));
      case 'loop':
        for (let entry = facts, last; entry !== last;) {
          run(statement.body, (last = entry));
          entry = union(
            entry,
            atLabel.get(statement.label)?.filter(({ createdAt }) => createdAt < statement.label) ?? [],
          );
        }
        return undefined;
      default:
        // What follows an attempt or a phase runs even if its body fails.
        return 'body' in statement ? (run(statement.body, facts) ?? facts) : facts;
    }
  }

  function run(statements: readonly Statement[], entry: State<F>): State<F> {
    let facts = entry;
    for (const statement of statements) facts &&= through(statement, facts);
    return facts;
  }

  run(body, []);
}

export const isCode = (statement: Statement): boolean => statement.kind !== 'note';
