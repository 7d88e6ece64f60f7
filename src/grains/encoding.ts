import { Serializer } from 'node:v8';
import { decodeValue } from '../base/codec.js';
import { GpuActorsError } from '../base/errors.js';
import { defineShape, isShape, type Shape } from '../schema/shape.js';
import { incompatible } from '../storage/errors.js';
import { Copier, fillError, type ErrorKind } from './copy.js';
import { KEY, makeReference, TYPE_ID, type GrainReference, type Origin, type ReferenceClass } from './reference.js';

/** The first byte of a record. The rest is `[value, repairs]` in V8's format, which every later V8 reads. */
const FORMAT = 1;

/** What V8 cannot write itself stands in the value as a blank, and is listed with what makes it whole again. */
type Repair =
  | [blank: object, kind: 'reference', typeId: string, key: unknown]
  | [blank: object, kind: 'buffer' | 'type']
  | [blank: Error, kind: 'error', errorKind: ErrorKind, fields: Record<string, unknown>];

class Lowerer extends Copier {
  readonly repairs: Repair[] = [];

  /** Whether data types stay what they are, as they do for a method that borrows. */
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

  protected override error(blank: Error, kind: ErrorKind, fields: Record<string, unknown>): void {
    blank.stack = '';
    this.#list([blank, 'error', kind, fields]);
  }

  #list(repair: Repair): object {
    this.repairs.push(repair);
    return repair[0];
  }
}

/** Takes exactly the values that `copy` takes. `what` names the value in an error. */
export function encode(value: unknown, what: string, keepsTypes = false): Uint8Array {
  const lowerer = new Lowerer(what, undefined);
  lowerer.keepsTypes = keepsTypes;
  const serializer = new Serializer();
  serializer.writeRawBytes(Uint8Array.of(FORMAT));
  serializer.writeHeader();
  serializer.writeValue([lowerer.copy(value), lowerer.repairs]);
  return serializer.releaseBuffer();
}

export interface GrainTypes {
  referenceClass(typeId: string): ReferenceClass;
}

/** Gives what `copy` would have given. */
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
