import { logEdits, type Edit } from '../../schema/collection-place.js';
import type { CollectionShape } from '../../schema/shape.js';
import type { Effects } from './effects.js';

/** A checked collection, as `placeOf` makes it. */
export type Collection = unknown[] | Map<unknown, unknown> | Set<unknown>;

export const sizeOf = (collection: Collection): number =>
  Array.isArray(collection) ? collection.length : collection.size;

/** The host's copy of a collection in a state, for the length of one turn. */
export class OpenCollection {
  readonly name: string;
  readonly copy: Collection;
  readonly #shape: CollectionShape;
  readonly #firstSize: number;
  readonly #edits: readonly Edit[];

  constructor(name: string, shape: CollectionShape, copy: Collection) {
    this.name = name;
    this.copy = copy;
    this.#shape = shape;
    this.#firstSize = sizeOf(copy);
    this.#edits = logEdits(copy);
  }

  get isChanged(): boolean {
    return this.#edits.length > 0;
  }

  /** Adds the effects that make the device's collection equal to `last`, which is the copy unless its field was assigned. */
  addEffects(last: Collection, effects: Effects): void {
    const { name } = this;
    const changed = new Set<unknown>();
    // Values are read as the turn has left them, so a key that it went on to delete need not be put at all.
    const put = (key: unknown): void => {
      if (!(last as Set<unknown>).has(key)) return;
      const value = this.#shape.kind === 'map' ? (last as Map<unknown, unknown>).get(key) : undefined;
      effects.add('put', name, { position: 0, entry: { key, value } });
    };
    for (const edit of last === this.copy ? this.#edits : this.#editsToReplace(last)) {
      if (edit.kind === 'store') effects.add('store', name, { position: edit.index, entry: { value: edit.element } });
      else if (edit.kind === 'put') put(edit.key);
      else if (edit.kind === 'change') changed.add(edit.key);
      else effects.add(edit.kind, name, edit);
    }
    // These go last, since one made through a reference to a deleted value must not bring its key back early.
    changed.forEach(put);
  }

  #editsToReplace(last: Collection): Edit[] {
    if (!Array.isArray(last))
      return [{ kind: 'clear' }, ...Array.from(last.keys(), (key): Edit => ({ kind: 'put', key }))];
    const stores = last.map((element, index): Edit => ({ kind: 'store', index, element }));
    return [{ kind: 'resize', start: 0, from: this.#firstSize, to: last.length }, ...stores];
  }
}
