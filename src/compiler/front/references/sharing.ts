// In JavaScript, an object that is assigned to a field is that field from then on. The device stores a copy. The object
// is frozen when it is stored, and this refuses the other ways in which a program could tell the two apart.

import type { Statement } from '../../ir/typed.js';
import { getOrAdd } from '../../maps.js';
import { ownKeys, type Definite, type Target } from '../values.js';
import { followNotes, union } from './flow.js';
import type { Note, ReportError } from './notes.js';
import { aliasBetween, mayBeAmong, type Alias } from './parts.js';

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
  /** Set if it holds only when these two parameters are one array. */
  readonly alias?: Alias;
}

const COPY_IT = 'Store a copy of it, as in points[i] = { ...p } or xs = [...ys].';
const PROBLEMS = {
  write:
    'This may change an object that was stored earlier, and that is also captured, frozen or kept elsewhere. ' +
    'JavaScript would share it, where the device has a copy.',
  list: 'This array is also stored elsewhere. JavaScript would share it, where the device has a copy.',
  compare: 'This was assigned an object that is also kept elsewhere, and has no identity to compare.',
  read: 'This object was stored, and may have been changed there since. JavaScript would share it, where the device has a copy.',
};

/** What would be refused only if two parameters were the same array adds those to `aliases`. */
export function refuseSharing(body: readonly Statement[], aliases: Set<Alias>): void {
  const known = new Map<Store, Map<string, Fact>>();
  const movedStores = new Map<Store, Store>();

  /** Returns the same object for equal facts, so that the analysis of a loop reaches a fixed point. */
  function fact(is: Fact['is'], store: Store, name?: string, alias?: Alias): Fact {
    const createdAt =
      (is === 'stored' || is === 'changed') && store.source.is === 'object' ? store.source.createdAt : -1;
    const ofStore = getOrAdd(known, store, () => new Map());
    return getOrAdd(ofStore, `${is} ${alias} ${name ?? ''}`, () => ({ is, createdAt, store, name, alias }));
  }

  function afterStore(store: Store, facts: readonly Fact[]): Fact[] {
    const { source, target, outlivesLane } = store;
    const earlier = facts.filter((each) => each.is === 'stored' && each.store.source === source);
    const refuseForList = store.refuseForList ?? earlier.find((each) => each.store.refuseForList)?.store.refuseForList;
    if (earlier.length > 0) refuseForList?.(PROBLEMS.list, COPY_IT);
    if (store.refuseForList) return [fact('stored', store)];
    const isShared = source.is !== 'object' || source.untraceable || outlivesLane || earlier.length > 0;
    const kept = ownKeys(target);
    const isTrimmed = kept && (source.is === 'host' || isInstance(source) || ownKeys(source)!.length > kept.length);
    return [
      fact('stored', store),
      ...(isShared ? [store, ...earlier.map((each) => each.store)].map((each) => fact('shared', each)) : []),
      ...(isTrimmed ? [fact('trimmed', store)] : []),
    ];
  }

  /** The same store, after its target may have moved to any index. */
  function moved(store: Store): Store {
    const { target } = store;
    if (target.is !== 'place' || !target.knownIndices) return store;
    return getOrAdd(movedStores, store, () => ({ ...store, target: { ...target, knownIndices: undefined } }));
  }

  function refuse(found: readonly Fact[], reportError: ReportError, problem: string, remedy = COPY_IT): void {
    for (const { alias } of found) aliases.add(alias ?? reportError(problem, remedy));
  }

  followNotes<Fact>(body, (note, facts) => {
    const about = (is: Fact['is'], target: Target): Fact[] =>
      facts
        .filter((each) => each.is === is)
        .flatMap((each) => {
          const part = { target: each.store.target, count: 1, path: [] };
          const alias = aliasBetween(part, target);
          return alias ? { ...each, alias } : mayBeAmong(part, target) ? each : [];
        });
    switch (note.is) {
      case 'store':
        return union(facts, afterStore(note, facts));
      case 'write':
      case 'compare': {
        refuse(about('shared', note.target), note.reportError, PROBLEMS[note.is]);
        if (note.is === 'compare') return facts;
        const changes = about('stored', note.target).map(({ store, alias }) =>
          fact('changed', store, note.name, alias),
        );
        return union(facts, changes);
      }
      case 'reorder':
        return union(
          facts,
          facts.map(({ is, store, name, alias }) => fact(is, moved(store), name, alias)),
        );
      case 'read': {
        const ofField = facts.filter(({ store, name }) => store.source === note.source && name === note.name);
        const changes = ofField.filter(({ is }) => is === 'changed');
        refuse(changes, note.reportError, PROBLEMS.read);
        return facts;
      }
      case 'miss': {
        const lost = about('trimmed', note.target).filter(({ store }) => hasField(store, note.name));
        const problem = `The object that was stored here has .${note.name}, but its type does not.`;
        refuse(lost, note.reportError, problem, 'Add it to the type.');
        return facts;
      }
      default:
        return note.is === 'end' ? [] : facts;
    }
  });
}

const hasField = ({ source }: Store, name: string): boolean =>
  source.is === 'host' ? name in (source.value as object) : isInstance(source) || ownKeys(source)!.includes(name);

/** An instance also has its class's methods and getters, which a place does not keep. */
const isInstance = (source: Definite): boolean => source.is === 'object' && source.members !== undefined;
