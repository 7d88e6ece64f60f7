import { Grain } from 'gpu-actors';

class Unlisted extends Grain {
  static id = 'Unlisted';
  async add() {}
}

/** Calls that never reach a grain. `Type` has a method `add`. */
export const REFUSED_CALLS = [
  ['a class that is not listed', (tx) => tx.get(Unlisted, 'b').add(1)],
  ['a bad key', (tx, Type) => tx.get(Type, 'b'.repeat(9000)).add(1)],
  ['a bad argument', (tx, Type) => tx.get(Type, 'b').add(() => 1)],
  ['a bad option', (tx, Type) => tx.get(Type, 'b', { timeoutMs: -1 }).add(1)],
];
