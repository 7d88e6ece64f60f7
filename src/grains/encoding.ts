// Grains' values as bytes. It adds to base/codec.ts what V8 cannot write: grain references, Buffers and whole errors.

import { Serializer } from 'node:v8';
import { decodeValue } from '../base/codec.js';
import { GpuActorsError } from '../base/errors.js';
import { defineShape, isShape, type Shape } from '../schema/shape.js';
import { incompatible } from '../storage/errors.js';
import { Copier, fillError, type ErrorKind } from './copy.js';
import { KEY, makeReference, TYPE_ID, type GrainReference, type ReferenceClass } from './reference.js';
import type { Origin } from './sender.js';

/** The first byte of a record. The rest is `[value, repairs]` in V8's format, which every later V8 reads. */
const FORMAT = 1;

/** An object that V8 cannot write is written as a placeholder, and listed with what is needed to rebuild it. */
type Repair =
  | [placeholder: object, kind: 'reference', typeId: string, key: unknown]
  | [placeholder: object, kind: 'buffer' | 'type']
  | [placeholder: Error, kind: 'error', errorKind: ErrorKind, fields: Record<string, unknown>];

/** Copies a value into one that V8 can write, and lists its repairs. */
class PlainCopier extends Copier {
  readonly repairs: Repair[] = [];

  /** Whether schema types are rebuilt as types, for a method that borrows its arguments. */
  keepsTypes = false;

  override copy(value: unknown, depth?: number): unknown {
    const copy = super.copy(value, depth);
    return this.keepsTypes && isShape(value) ? this.#list([copy as object, 'type']) : copy;
  }

  protected override reference(reference: GrainReference): object {
    return this.#list([{}, 'reference', reference[TYPE_ID], this.copy(reference[KEY])]);
  }

  protected override buffer(bytes: Uint8Array): object {
    return this.#list([bytes, 'buffer']);
  }

  protected override error(placeholder: Error, kind: ErrorKind, fields: Record<string, unknown>): void {
    placeholder.stack = '';
    this.#list([placeholder, 'error', kind, fields]);
  }

  #list(repair: Repair): object {
    this.repairs.push(repair);
    return repair[0];
  }
}

/** Encodes exactly the values that `copy` takes. `what` names the value in an error. */
export function encode(value: unknown, what: string, keepsTypes = false): Uint8Array {
  const copier = new PlainCopier(what, undefined);
  copier.keepsTypes = keepsTypes;
  // Unlike `encodeValue`, this writes typed arrays in V8's own form, which is what format 1 has.
  const serializer = new Serializer();
  serializer.writeRawBytes(Uint8Array.of(FORMAT));
  serializer.writeHeader();
  serializer.writeValue([copier.copy(value), copier.repairs]);
  return serializer.releaseBuffer();
}

export interface GrainTypes {
  referenceClass(typeId: string): ReferenceClass;
}

/** Decodes to what `copy` would have given. The grain references in it become `holder`'s. */
export function decode(bytes: Uint8Array, what: string, types: GrainTypes, holder?: Origin): unknown {
  if (bytes[0] > FORMAT) throw incompatible(`${what} was stored by a newer gpu-actors. Upgrade this one.`);
  try {
    const [value, repairs] = decodeValue<[unknown, Repair[]]>(bytes.subarray(1));
    for (const repair of repairs) {
      if (repair[1] === 'error') fillError(repair[0], repair[2], repair[3]);
      else if (repair[1] === 'reference') makeReference(repair[0], types.referenceClass(repair[2]), repair[3], holder);
      else if (repair[1] === 'buffer') Object.setPrototypeOf(repair[0], Buffer.prototype);
      else defineShape(repair[0] as Shape);
    }
    return value;
  } catch (cause) {
    throw new GpuActorsError(
      'STORAGE_DAMAGED',
      `${what} cannot be read: it is damaged, or a newer Node stored it. Restore it from a backup, or upgrade Node.`,
      { cause },
    );
  }
}
