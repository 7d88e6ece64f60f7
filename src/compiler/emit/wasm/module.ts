// Encodes functions as a WebAssembly module.

import type { MachineType } from '../../ir/machine.js';
import { END, unsigned, VALUE_TYPE, type Bytes } from './binary.js';
import type { Locals } from './locals.js';

export interface WasmFunction {
  readonly parameters: readonly MachineType[];
  readonly results: readonly MachineType[];
  readonly locals: Locals;
  readonly code: Bytes;
}

export const MAX_PAGES = 65_536;

/** Pushes the imported global, which is the address of the kernel's constants. */
export const CONSTANTS = [0x23, 0];

/** The index of the one function that a module may import. */
export const HOST_FUNCTION = 0;
const HOST_TYPE = { parameters: ['i32', 'i32'], results: ['i32'] } as const;

const HEADER = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTION = { types: 1, imports: 2, functions: 3, exports: 7, code: 10 };
const FUNCTION_TYPE = 0x60;
const FUNCTION = 0x00;
const SHARED_MEMORY = [0x02, 0x03, unsigned(1), unsigned(MAX_PAGES)];
const IMMUTABLE_I32_GLOBAL = [0x03, VALUE_TYPE.i32, 0x00];

const vector = (items: readonly Bytes[] | Uint8Array): Bytes => [unsigned(items.length), items];
const sized = (bytes: Bytes): Bytes => vector(flatten(bytes));
const name = (text: string): Bytes => vector(Buffer.from(text));
const section = (id: number, items: readonly Bytes[]): Bytes => [id, sized(vector(items))];
const valueTypes = (types: readonly MachineType[]): Bytes => vector(types.map((type) => VALUE_TYPE[type]));

/** The last function is exported as `run`. `imported` is 1 if the module calls the host, and otherwise 0. */
export function encodeModule(functions: readonly WasmFunction[], imported: number): Uint8Array<ArrayBuffer> {
  const types = [...functions, ...(imported ? [HOST_TYPE] : [])].map(({ parameters, results }) => [
    FUNCTION_TYPE,
    [parameters, results].map(valueTypes),
  ]);
  const bodies = functions.map(({ locals, code }) => sized([vector(locals.declarations()), code, END]));
  return flatten([
    HEADER,
    section(SECTION.types, types),
    section(SECTION.imports, [
      [name('env'), name('memory'), SHARED_MEMORY],
      [name('env'), name('constants'), IMMUTABLE_I32_GLOBAL],
      ...(imported ? [[name('env'), name('host'), FUNCTION, unsigned(functions.length)]] : []),
    ]),
    section(SECTION.functions, [...functions.keys()].map(unsigned)),
    section(SECTION.exports, [[name('run'), FUNCTION, unsigned(imported + functions.length - 1)]]),
    section(SECTION.code, bodies),
  ]);
}

function flatten(bytes: Bytes): Uint8Array<ArrayBuffer> {
  let buffer = new Uint8Array(64);
  let length = 0;
  function reserve(count: number): void {
    if (length + count <= buffer.length) return;
    const old = buffer;
    (buffer = new Uint8Array(2 * (length + count))).set(old);
  }
  function add(parts: readonly Bytes[]): void {
    for (let i = 0; i < parts.length; i++) {
      const part = parts[i];
      if (typeof part === 'number') {
        reserve(1);
        buffer[length++] = part;
      } else if (ArrayBuffer.isView(part)) {
        reserve(part.length);
        buffer.set(part, length);
        length += part.length;
      } else add(part);
    }
  }
  add([bytes]);
  return buffer.slice(0, length);
}
