// The encoding of codec.ts for values that travel in pieces. It makes no buffer of a whole value's size, since V8 runs a
// full collection for about every 24 MB of new buffers.

import { randomBytes } from 'node:crypto';
import { DefaultDeserializer, DefaultSerializer } from 'node:v8';
import { decodeValue } from './codec.js';

declare module 'v8' {
  interface DefaultDeserializer {
    _readHostObject(): ArrayBufferView;
  }
}

const LARGE_BYTES = 16 << 10;
/** Marks the place of a large array's bytes. It never leaves the process, so no value holds it. */
const MARK = randomBytes(16);
const SCRATCH_BYTES = 4 << 20;
let scratch: Buffer | undefined;

class MarkingSerializer extends DefaultSerializer {
  readonly large: Uint8Array[] = [];

  override writeRawBytes(bytes: Uint8Array): void {
    if (bytes.length >= LARGE_BYTES) this.large.push(bytes);
    super.writeRawBytes(bytes.length >= LARGE_BYTES ? MARK : bytes);
  }
}

/** Gives parts, none of them empty, that end to end are the value's encoding. Large arrays are not copied. */
export function encodeParts(value: unknown): Uint8Array[] {
  const serializer = new MarkingSerializer();
  serializer.writeHeader();
  serializer.writeValue(value);
  let rest = serializer.releaseBuffer();
  const parts: Uint8Array[] = [];
  for (const bytes of serializer.large) {
    const at = rest.indexOf(MARK);
    parts.push(rest.subarray(0, at), bytes);
    rest = rest.subarray(at + MARK.length);
  }
  return rest.length > 0 ? [...parts, rest] : parts;
}

/** Reads from the scratch buffer, and gives no array that is a view of it. */
class ScratchDeserializer extends DefaultDeserializer {
  override _readHostObject(): ArrayBufferView {
    const view = super._readHostObject();
    if (view.buffer !== scratch!.buffer) return view;
    const own = view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    return Buffer.isBuffer(view) ? Buffer.from(own) : new (view.constructor as DataViewConstructor)(own);
  }
}

/** Decodes an encoding that has been cut anywhere. The typed arrays in the result may be views of the parts. */
export function decodeParts<T>(parts: readonly Uint8Array[]): T {
  if (parts.length === 1) return decodeValue(parts[0]);
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  if (length > SCRATCH_BYTES) return decodeValue(Buffer.concat(parts));
  const whole = (scratch ??= Buffer.allocUnsafeSlow(SCRATCH_BYTES)).subarray(0, length);
  parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
  const deserializer = new ScratchDeserializer(whole);
  deserializer.readHeader();
  return deserializer.readValue() as T;
}
