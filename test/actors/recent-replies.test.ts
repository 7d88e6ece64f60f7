import { expect, test } from 'vitest';
import { RecentReplies } from '../../src/actors/recent-replies.js';
import { systemClock } from '../../src/base/clock.js';
import { upTo, withCode } from './fixtures.js';

const HOUR_MS = 3_600_000;
const replyOf = (byte, length = 4) => ({
  call: 'digest',
  form: 'get',
  parts: [new Uint8Array(length).fill(byte)],
  errors: [{ code: 'HANDLER_THREW', message: 'No.', rows: [byte] }],
  failedSends: 0,
});

test('a reply is kept however many small ones follow it', () => {
  const replies = new RecentReplies(systemClock, { keys: 1e6, replyBytes: 4 << 20 });
  for (let i = 0; i < 20_000; i++) replies.set(`key ${i}`, replyOf(i % 256));
  for (const i of [0, 1, 9999, 19_999]) expect(replies.get(`key ${i}`)).toEqual(replyOf(i % 256));
  expect(replies.get('key 20000')).toBeUndefined();
});

test('a key whose reply was dropped for room is still known, and the newest reply is kept at any size', () => {
  const replies = new RecentReplies(systemClock, { keys: 10, replyBytes: 3 << 20 });
  for (const i of upTo(4)) replies.set(`key ${i}`, replyOf(i, 2 << 20));
  expect(() => replies.get('key 0')).toThrow(withCode('REPLY_FORGOTTEN', 'has run already'));
  expect(replies.get('key 3').parts[0][7]).toBe(3);
  replies.set('large', replyOf(9, 5 << 20));
  expect(replies.get('large').parts[0].length).toBe(5 << 20);
});

test('new keys are refused while it is full of those of the last day', () => {
  let nowMs = 0;
  const replies = new RecentReplies({ monotonicMs: () => nowMs }, { keys: 2, replyBytes: 1 << 20 });
  replies.set('first', replyOf(1));
  nowMs = 5 * HOUR_MS;
  replies.requireRoom();
  replies.set('second', replyOf(2));
  nowMs = 24 * HOUR_MS;
  expect(replies.get('first')).toEqual(replyOf(1));
  expect(() => replies.requireRoom()).toThrow(withCode('OVERLOADED', 'storage'));
  nowMs = 25 * HOUR_MS;
  expect([replies.get('first'), replies.get('second')]).toEqual([undefined, replyOf(2)]);
  replies.requireRoom();
});
