// Device code that answers a sent message.

import type { FailureSite } from '../../compiler/front/failure.js';
import { assume, attempt, compileTime, draftOf, failuresSoFar, recordAt } from '../../compiler/intrinsics.js';
import type { View } from '../../schema/value-types.js';
import type { Answer, MessageType } from '../message-type.js';
import { isStall } from '../stall.js';
import { recordKey, type Post, type TurnOutbox } from './outbox.js';
import type { Outcome } from './outcome.js';
import type { Key } from './slot.js';

/** What a turn for a message that asks for answers has to do besides. */
export interface Answering {
  /** Where the turn leaves its reply, as element 0, if the answer takes it. */
  replies: View<unknown> | undefined;
  postReply(post: Post): void;
  /** Left out unless the sender wants to hear of a failure. */
  postError?(post: Post, code: string): void;
}

/** Zeroed memory for an answer's argument `reply`. */
const replyRoomOf = ({ reply, replyWords }: Answer): View<unknown> | undefined =>
  reply && recordAt<View<unknown>>(new BigUint64Array(replyWords) as never, 0, reply);

/** How to answer the message whose record is at an offset. */
export function answeringOf(message: MessageType, memory: View<number>, offset: number): Answering {
  const { type, from, onReply, onError } = message;

  function postAnswer(post: Post, answer: Answer, replies: View<unknown> | undefined, code: string): void {
    const given = draftOf(recordAt<View<object>>(memory, offset + answer.offset, answer.given)[0]);
    post(answer.message, {
      key: recordAt<View<Key>>(memory, offset + from!.offset, from!.key)[0],
      args: { ...given, ...(replies && { reply: replies[0] }), ...(answer.takesCode && { code }) },
      from: recordKey(type, memory, offset),
    });
  }

  const replies = onReply && replyRoomOf(onReply);
  return {
    replies,
    postReply: (post) => onReply && postAnswer(post, onReply, replies, ''),
    postError: onError && ((post, code) => postAnswer(post, onError, replyRoomOf(onError), code)),
  };
}

/** The codes of the failures after the first `known`, and for each of those failures the position of its code. */
function codesOf(failures: readonly FailureSite[], known: number) {
  const all = failures.slice(known).map(({ code }) => code);
  const codes = [...new Set(all)];
  return { codes, positions: Uint8Array.from(all, (code) => codes.indexOf(code)) };
}

const UNLIMITED = { steps: Infinity, owner: 'An answer' };

/** Runs a turn, and posts its `onError` answer if it fails. The outcome is then a success, or a stall if there was no room. */
export function answeringFailure(run: () => Outcome, sent: TurnOutbox, { postError }: Answering): Outcome {
  const known = failuresSoFar().length;
  const { failure, steps } = run();
  const { codes, positions } = compileTime(codesOf, failuresSoFar(), known);
  if (codes.length === 0 || failure === 0 || isStall(failure)) return { failure, steps };
  const posting = attempt(UNLIMITED, () => {
    sent.restart();
    postError!(sent.post, codes[positions[assume(failure - 1 - known, 0, positions.length - 1)]]);
    sent.commit();
  });
  return { failure: posting.failure, steps };
}
