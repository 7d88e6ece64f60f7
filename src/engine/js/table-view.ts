import type { CpuBackend } from '../../device/backend.js';
import { columnDecoderOf } from '../../schema/codec.js';
import { checkIndex, isNumeric, stored } from '../../schema/place.js';
import { mapFields, type ArrayShape } from '../../schema/shape.js';
import type { ActorStore } from '../store/actor-store.js';

type Placed = { readonly addresses: readonly number[]; readonly length: number };

/** A debugger and `console.log` look past a proxy, at its target. That has this many of a table's first rows. */
const SHOWN_ROWS = 100;

/** A type's `tables`, as arrays that decode each row from the device's memory when it is read. */
export function tablesOf({ type, tables }: ActorStore, backend: CpuBackend): object {
  const placed = tables.argument() as Record<string, Placed>;
  const memory = new DataView(backend.view(0, 0).buffer);
  return Object.fromEntries(
    mapFields(type.actor.tables, (shape, name) =>
      tableView(shape as ArrayShape, memory, placed[name], `tables.${name}`),
    ),
  );
}

function tableView(shape: ArrayShape, memory: DataView, { addresses, length }: Placed, what: string): unknown[] {
  const decode = columnDecoderOf(shape, addresses);
  const rowAt = (index: number): unknown => stored(shape.of, decode(memory, 0, checkIndex(index, length, what)), what);
  const shown = Array.from({ length: Math.min(length, SHOWN_ROWS) }, (_, index) => rowAt(index));
  return new Proxy(shown, {
    get: (_, key) => (isNumeric(key) ? rowAt(Number(key)) : key === 'length' ? length : Reflect.get(shown, key)),
    has: (_, key) => (isNumeric(key) ? Number(key) < length : key in shown),
    set: () => false,
  });
}
