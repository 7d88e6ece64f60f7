// Finds the arrays that a kernel is certain to fill, so that they need not be zeroed first. Another array's bytes would
// show through a wrong "yes", so whatever is not understood here is a "no".

import { walk, type Access, type Scalar, type Statement, type TypedKernel } from '../compiler/ir/typed.js';
import { STORAGE } from '../schema/storage.js';

/** By the position of a pointer parameter, the size of the element that a lane has stored at its own index. */
type Stores = ReadonlyMap<number, number>;

/** What holds on both of two paths. `undefined` stands for a place that no lane reaches. */
const meet = (a: Stores | undefined, b: Stores | undefined): Stores | undefined =>
  a && b ? new Map([...a].filter(([space, bytes]) => b.get(space) === bytes)) : (a ?? b);

/**
 * The stores that every lane makes unless it fails, to arrays that the kernel never reads. The lane's index is the
 * parameter at `indexPosition`.
 */
export function certainStoresOf(kernel: TypedKernel, indexPosition: number): Stores {
  /** By id, the values that are the index times a constant, and that constant. */
  const factors = new Map<number, number>();
  const atJumps = new Map<number, Stores | undefined>();
  const factorOf = (value: Scalar): number => (value.is === 'temp' ? (factors.get(value.id) ?? NaN) : NaN);

  function withStore(stores: Stores, { space, offset, displacement, storage }: Access): Stores {
    const { bytes } = STORAGE[storage];
    const isOwnElement = typeof space === 'number' && displacement === 0 && factorOf(offset) === bytes;
    return isOwnElement ? new Map(stores).set(space, bytes) : stores;
  }

  function after(statement: Statement, stores: Stores): Stores | undefined {
    switch (statement.kind) {
      case 'parameter':
        if (statement.index === indexPosition) factors.set(statement.out.id, 1);
        return stores;
      case 'op': {
        const [a, b] = statement.args;
        if (statement.op === 'assume') factors.set(statement.out.id, factorOf(a));
        if (statement.op === 'mul' && b.is === 'constant') factors.set(statement.out.id, factorOf(a) * Number(b.value));
        return stores;
      }
      case 'store':
        return withStore(stores, statement.access);
      case 'if':
        return meet(afterAll(statement.then, stores), afterAll(statement.else, stores));
      case 'jump':
        return void atJumps.set(statement.label, meet(atJumps.get(statement.label), stores));
      case 'phase':
        return afterAll(statement.body, stores);
      // One pass is enough for a loop, since a later iteration can only have stored more.
      case 'loop':
      case 'block':
      case 'attempt':
        return meet(afterAll(statement.body, stores), atJumps.get(statement.label));
      default:
        return stores;
    }
  }

  const afterAll = (body: readonly Statement[], start: Stores): Stores | undefined =>
    body.reduce<Stores | undefined>((stores, statement) => stores && after(statement, stores), start);

  const stores = new Map(afterAll(kernel.body, new Map()));
  for (const { body } of [kernel, ...kernel.functions])
    walk(
      body,
      (each) => (each.kind === 'load' || each.kind === 'atomic') && stores.delete(each.access.space as number),
    );
  return stores;
}
