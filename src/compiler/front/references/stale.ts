import type { Statement } from '../../ir/typed.js';
import { getOrAdd } from '../../maps.js';
import type { Holder } from '../values.js';
import { followNotes, union } from './flow.js';
import type { Note } from './notes.js';
import { aliasBetween, mayBeAmong, partsOf, type Alias } from './parts.js';

type Overwrite = Extract<Note, { is: 'assign' | 'save' }>;

/** With a holder: the overwrite may have changed that reference's target. Without: the memory of a `save` is in use. */
interface Fact {
  readonly createdAt: number;
  readonly by: Overwrite;
  readonly holder?: Holder;
  /** Set if that is so only when these two parameters are one array. */
  readonly alias?: Alias;
}

export const NOT_KEPT = {
  problem:
    'This reference may be from before an assignment to its struct or array, or a change to its list, and the device cannot keep the old value here.',
  remedy: 'Keep a copy instead, as in { ...p }, or an index. Or declare the reference with const, close to its use.',
};

/**
 * Finds the references that may be used after their target is overwritten, and marks them to be moved in the next pass.
 * Returns whether it marked any. One that cannot be moved is a compile error. One that is overwritten only if two
 * parameters are the same array adds those to `aliases`.
 */
export function markStaleReferences(body: readonly Statement[], notes: readonly Note[], aliases: Set<Alias>): boolean {
  const holders = [...new Set(notes.flatMap((note) => (note.is === 'use' ? [note.holder] : [])))];
  const effects = new Map<Overwrite, Fact[]>();
  const fills = new Map<Overwrite, Fact>();
  const marks = new Set<Fact>();

  function findEffects(by: Overwrite): Fact[] {
    const parts = partsOf(by.target);
    const isUnaffected = (holder: Holder): boolean => (by.is === 'save' ? holder === by.owner : by.moved.has(holder));
    const live = holders.filter((holder) => holder.createdAt < by.at && by.at < holder.usedUntil);
    return live.flatMap((holder): Fact[] => {
      const { createdAt, targets } = holder;
      const isHit = !isUnaffected(holder) && targets.some((target) => parts.some((part) => mayBeAmong(part, target)));
      const found = new Set(targets.flatMap((target) => parts.flatMap((part) => aliasBetween(part, target) ?? [])));
      return [...(isHit ? [undefined] : []), ...found].map((alias) => ({ createdAt, by, holder, alias }));
    });
  }
  const effectsOf = (by: Overwrite): Fact[] => getOrAdd(effects, by, () => findEffects(by));

  followNotes<Fact>(body, (note, facts) => {
    switch (note.is) {
      case 'assign':
        return union(facts, effectsOf(note));
      case 'save': {
        const fill = getOrAdd(fills, note, () => ({ createdAt: note.owner.createdAt, by: note }));
        // A copy's memory is used a second time only if its owner is given another reference.
        const isReused = note.owner.writes > 1 && facts.some(({ by, holder }) => !holder && by.target === note.target);
        return union(facts, [fill, ...(isReused ? effectsOf(note) : [])]);
      }
      case 'hold':
        return facts.filter(({ holder }) => holder !== note.holder);
      case 'use':
        for (const fact of facts.filter(({ holder }) => holder === note.holder)) {
          if (fact.alias) {
            aliases.add(fact.alias);
            continue;
          }
          const cannotMove = fact.by.is === 'save' || note.holder.position.outlives.has(fact.by.position);
          const { problem, remedy } = (fact.by.is === 'assign' && fact.by.refusal) || NOT_KEPT;
          if (cannotMove) note.reportError(problem, remedy);
          marks.add(fact);
        }
        return facts;
      default:
        return facts;
    }
  });
  for (const { by, holder } of marks) if (by.is === 'assign') holder!.position.outlives.add(by.position);
  return marks.size > 0;
}
