// In JavaScript, an object that is assigned to a field is that field from then on. The device stores a copy. The object
// is frozen when it is stored, and this refuses the other ways in which a program could tell the two apart.

import type { Statement } from '../../ir/typed.js';
import { ownKeys, type Target } from '../values.js';
import { followNotes, union } from './flow.js';
import type { Note } from './notes.js';
import { mayBeAmong } from './parts.js';

type Store = Extract<Note, { is: 'store' }>;

/**
 * - `stored`: the target and the source are one object in JavaScript.
 * - `shared`: so is something else, which may be read at any later time.
 * - `changed`: the target's field has been written, and the source's has not.
 * - `trimmed`: the source has fields that the target's type lacks.
 */
interface Fact {
  readonly is: 'stored' | 'shared' | 'changed' | 'trimmed';
  readonly createdAt: number;
  readonly store: Store;
  readonly name?: string;
}

const COPY_IT = 'Store a copy of it, as in points[i] = { ...p } or xs = [...ys].';
const PROBLEMS = {
  write:
    'This may change an object that was stored earlier, and that is also captured, frozen or kept elsewhere. ' +
    'JavaScript would share it, where the device has a copy.',
  compare: 'This was assigned an object that is also kept elsewhere, and has no identity to compare.',
  read: 'This object was stored, and may have been changed there since. JavaScript would share it, where the device has a copy.',
};

export function refuseSharing(body: readonly Statement[]): void {
  const known = new Map<Store, Map<string, Fact>>();

  /** Returns the same object for equal facts, so that the analysis of a loop reaches a fixed point. */
  function fact(is: Fact['is'], store: Store, name?: string): Fact {
    if (!known.has(store)) known.set(store, new Map());
    const [ofStore, key] = [known.get(store)!, `${is} ${name ?? ''}`];
    const createdAt =
      (is === 'stored' || is === 'changed') && store.source.is === 'object' ? store.source.createdAt : -1;
    if (!ofStore.has(key)) ofStore.set(key, { is, createdAt, store, name });
    return ofStore.get(key)!;
  }

  function afterStore(store: Store, facts: readonly Fact[]): Fact[] {
    const { source, target, outlivesLane } = store;
    const earlier = facts.filter((each) => each.is === 'stored' && each.store.source === source);
    const isShared = source.is !== 'object' || source.untraceable || outlivesLane || earlier.length > 0;
    const kept = ownKeys(target);
    const isTrimmed = kept && (source.is === 'host' || ownKeys(source)!.length > kept.length);
    return [
      fact('stored', store),
      ...(isShared ? [store, ...earlier.map((each) => each.store)].map((each) => fact('shared', each)) : []),
      ...(isTrimmed ? [fact('trimmed', store)] : []),
    ];
  }

  followNotes<Fact>(body, (note, facts) => {
    const about = (is: Fact['is'], target: Target): Fact[] =>
      facts.filter((each) => each.is === is && mayBeAmong({ target: each.store.target, count: 1, path: [] }, target));
    switch (note.is) {
      case 'store':
        return union(facts, afterStore(note, facts));
      case 'write':
      case 'compare': {
        if (about('shared', note.target).length > 0) note.reportError(PROBLEMS[note.is], COPY_IT);
        if (note.is === 'compare') return facts;
        const changes = about('stored', note.target).map(({ store }) => fact('changed', store, note.name));
        return union(facts, changes);
      }
      case 'read': {
        const ofSource = facts.filter(({ is, store }) => is === 'changed' && store.source === note.source);
        return ofSource.some(({ name }) => name === note.name) ? note.reportError(PROBLEMS.read, COPY_IT) : facts;
      }
      case 'miss': {
        const isLost = about('trimmed', note.target).some(({ store }) => hasField(store, note.name));
        const problem = `The object that was stored here has .${note.name}, but its type does not.`;
        return isLost ? note.reportError(problem, 'Add it to the type.') : facts;
      }
      default:
        return note.is === 'end' ? [] : facts;
    }
  });
}

const hasField = ({ source }: Store, name: string): boolean =>
  source.is === 'host' ? name in (source.value as object) : ownKeys(source)!.includes(name);
