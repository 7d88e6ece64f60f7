// The runtime's encoding of plain data: V8's serializer, which keeps typed arrays, bigints, Maps and cycles, and whose
// output every later V8 reads. An error is first made plain, with `plainError`.

import { deserialize, serialize } from 'node:v8';

export const encodeValue = (value: unknown): Buffer => serialize(value);

/** The typed arrays in the result may be views of `bytes`. */
export const decodeValue = <T>(bytes: Uint8Array): T => deserialize(bytes) as T;
