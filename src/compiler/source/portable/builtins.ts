import { STORAGE } from '../../../schema/storage.js';
import { array, struct, text } from '../../../schema/types.js';
import { FloatAtomics } from '../../float-atomics.js';
import { ERRORS } from '../../front/builtins/errors.js';
import { builtinFor, constructorFor } from '../../front/builtins/index.js';
import { popcount, relaxed } from '../../intrinsics.js';
import { highWord, lowWord } from '../../math/bits.js';
import { CONSOLE } from '../console.js';

const FAMILIES = { Math, Number, BigInt, Array, Object, Atomics, FloatAtomics, relaxed, Error };
const CLASSES = [Map, Set, ...ERRORS, ...Object.values(STORAGE).map(({ column }) => column)];

const candidates: [string, unknown][] = [
  ...Object.entries({ Number, BigInt, Boolean, String, Array, isNaN, isFinite, array, struct, text }),
  ...Object.entries({ popcount, highWord, lowWord }),
  ...CLASSES.map((type): [string, unknown] => [type.name, type]),
  ...Object.entries(FAMILIES).flatMap(([family, members]) =>
    Object.getOwnPropertyNames(members).map((name): [string, unknown] => [`${family}.${name}`, members[name as never]]),
  ),
];

/** The built-ins that a portable function may name: the language's, and the intrinsics that bypass no check. */
export const BUILTINS: ReadonlyMap<string, unknown> = new Map([
  ...candidates.filter(([, fn]) => builtinFor(fn) ?? constructorFor(fn)),
  ['console', CONSOLE],
]);
