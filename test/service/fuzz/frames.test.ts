import fc from 'fast-check';
import { GpuActorsError } from 'gpu-actors';
import { expect, test } from 'vitest';
import { decodeHead } from '../../../src/service/protocol/decode.js';
import { encodeFrame, Handle } from '../../../src/service/protocol/encode.js';
import { FrameReader } from '../../../src/service/protocol/frames.js';
import { sized } from '../../support/sizes.js';
import { mutator, outcomeOf } from './mutate.js';

const MAX_BYTES = 1 << 16;

const HEADS = [
  { id: 1, op: 'run', kernel: 2, count: [4, 2], args: { xs: new Handle(3), ys: Float32Array.of(1, 2), k: -0 } },
  { id: 2, op: 'write', handle: 3, offset: 0, data: { a: BigInt64Array.of(5n), b: new Uint8Array(0), c: ['x'] } },
  { id: 3, op: 'many', keys: Array(257).fill(''), args: { $: 1n, n: NaN, list: [undefined] } },
  { id: 4, error: new GpuActorsError('TIMEOUT', 'Late.', { cause: new GpuActorsError('ABORTED', 'Early.') }) },
];

/** The text, and then each part in two pieces. */
function messagesOf(head, inline = false) {
  const { text, parts } = encodeFrame(head, inline);
  const pieces = parts.flatMap((part) => [part.subarray(0, 3), part.subarray(3)]).filter(({ length }) => length > 0);
  return [[Buffer.from(text), false], ...pieces.map((piece) => [Buffer.from(piece), true])];
}

function read(messages) {
  const reader = new FrameReader((_, byteLength) => byteLength <= MAX_BYTES);
  return messages.flatMap(([bytes, isBinary]) => reader.read(bytes, isBinary) ?? []);
}

test('values come back as they were sent, in parts or inline', () => {
  const key = fc.oneof(fc.constantFrom('$', 'parts', 'constructor'), fc.string({ maxLength: 3 }));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(fc.double(), fc.bigInt(), fc.string({ unit: 'binary' }), fc.boolean(), fc.constant(null)),
      fc.oneof(fc.float32Array(), fc.float64Array(), fc.int8Array(), fc.uint32Array(), fc.bigUint64Array()),
      fc.array(tie('value')),
      fc.dictionary(key, tie('value'), { noNullPrototype: true }),
    ),
  }));
  const property = fc.property(value, fc.boolean(), (sent, inline) => {
    expect(decodeHead(read(messagesOf({ sent }, inline))[0]).sent).toEqual(sent);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

const RUNS = sized(30_000, 100_000);

test(`${RUNS} damaged frames are refused by name, or hold exactly the bytes that were sent`, () => {
  const mutate = mutator(1, { values: [{ $: 'u32' }, { $: 'object' }, { part: 0 }, { parts: [2 ** 40] }], words: [] });
  const seeds = HEADS.flatMap((head) => [messagesOf(head), messagesOf(head, true)]);
  const asTree = (text) => JSON.stringify(mutate.tree(JSON.parse(text)), (_, v) => (typeof v === 'bigint' ? 1 : v));
  const counts = { accepted: 0 };
  for (let run = 0; run < RUNS; run++) {
    const messages = [...mutate.pick(seeds)];
    const at = mutate.below(messages.length);
    const [bytes, isBinary] = messages[at];
    mutate.pick([
      () => (messages[0] = [Buffer.from(asTree(messages[0][0])), false]),
      () => (messages[0] = [mutate.bytes(messages[0][0]), false]),
      () => (messages[at] = [mutate.bytes(bytes), isBinary]),
      () => messages.splice(at, mutate.below(2), ...mutate.pick([[], [[bytes, !isBinary]], [mutate.pick(messages)]])),
    ])();
    const { value: frames = [], code = 'accepted' } = outcomeOf(
      () => read(messages).filter((frame) => decodeHead(frame, () => ({}))),
      messages.map(([message]) => message.toString('latin1')),
    );
    counts[code] = (counts[code] ?? 0) + 1;
    const sent = Buffer.concat(messages.flatMap(([message, binary]) => (binary ? [message] : [])));
    for (const { head, parts } of frames) {
      const isWhole = String(parts.map(({ length }) => length)) === String(head.parts ?? []);
      if (!isWhole || !sent.includes(Buffer.concat(parts))) expect.fail(`Run ${run} made up bytes.`);
    }
  }
  expect(Object.keys(counts)).toEqual(['accepted', 'PROTOCOL_ERROR']);
  expect(Math.min(counts.accepted, counts.PROTOCOL_ERROR)).toBeGreaterThan(RUNS / 5);
  expect(Object.keys(Object.prototype)).toEqual([]);
});
