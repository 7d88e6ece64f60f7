// The kinds of record that a batch's rounds hold. A method has one for each type that sends it, and for each pair of
// answers that is asked for.

import { Refused } from '../compiler/intrinsics.js';
import { layoutOf, roundUp } from '../schema/layout.js';
import { structShape, typeName, type ArrayShape, type Shape } from '../schema/shape.js';
import { isFilledIn, type MessageLayout, type RecordField } from './message-layout.js';
import { arrayOf, type MessageSpec, type Method, type Plan, type RecordType, type TypePlan } from './plan.js';
import { reused } from './reuse.js';

/** The length of STEP_BUDGET_EXCEEDED, which is the longest code that a message can fail with. */
const MAX_CODE_BYTES = 20;

/** Its records are a method's, followed by the sender's key and the arguments for each answer. */
export interface MessageType extends RecordType {
  readonly method: Method;
  /** Equal for two of one plan that have the same spec. */
  readonly id: string;
  /** `key` is an array of one key. */
  readonly from: { readonly key: Shape; readonly offset: number } | undefined;
  readonly onReply: Answer | undefined;
  readonly onError: Answer | undefined;
  /** Whether it is itself an answer. */
  readonly isAnswer: boolean;
  readonly layout: MessageLayout;
}

/** A message that goes back to the sender. */
export interface Answer {
  readonly message: MessageType;
  /** An array of one struct with the arguments that the sender gave, and where that is in the record. */
  readonly given: Shape;
  readonly offset: number;
  /** Its argument `reply` as an array of one, and the number of 8-byte words that hold it. */
  readonly reply: Shape | undefined;
  readonly replyWords: number;
  readonly takesCode: boolean;
}

export const senderOf = ({ actor }: TypePlan): MessageSpec['from'] => ({ actor: actor.name, key: actor.key });

export const idOfSpec = ({ method, from, onReply = 0, onError = 0, isAnswer = false }: MessageSpec): string =>
  JSON.stringify([method, from ?? null, onReply, onError, isAnswer]);

/** It throws `Refused` if an answer's arguments cannot be filled in. */
export const messageTypeOf = (plan: Plan, spec: MessageSpec): MessageType =>
  reused([plan, messageTypeOf, idOfSpec(spec)], () => planMessage(plan, spec));

function planMessage(plan: Plan, spec: MessageSpec): MessageType {
  const method = plan.methods[spec.method]!;
  const { type, name, args, outboxArgsOffset, message } = method;
  let end = outboxArgsOffset + layoutOf(message.args).bytes;
  function append(shape: Shape): RecordField {
    const { bytes, align } = layoutOf(shape);
    const offset = roundUp(end, align);
    end = offset + bytes;
    return { shape, offset };
  }
  function answerOf(id: number | undefined): Answer | undefined {
    if (id === undefined) return undefined;
    const { fields } = plan.methods[id]!.message.args;
    const given = Object.entries(fields).filter(([field, shape]) => !isFilledIn(field, shape));
    const { shape, offset } = append(structShape(Object.fromEntries(given), 'answer'));
    return {
      message: messageTypeOf(plan, { method: id, from: senderOf(type), isAnswer: true }),
      given: arrayOf(shape),
      offset,
      reply: fields.reply && arrayOf(fields.reply),
      replyWords: fields.reply ? Math.ceil(layoutOf(fields.reply).bytes / 8) || 1 : 0,
      takesCode: fields.code?.kind === 'text',
    };
  }

  if (spec.onReply !== undefined) requireRoomForReply(method, plan.methods[spec.onReply]!);
  if (spec.onError !== undefined) requireRoomForCode(plan.methods[spec.onError]!);
  const from = spec.from && { actor: spec.from.actor, ...append(spec.from.key) };
  const [onReply, onError] = [answerOf(spec.onReply), answerOf(spec.onError)];
  const outboxBytes = roundUp(end, 8);
  const layout = {
    actor: type.actor.name,
    message: name,
    bytes: outboxBytes,
    key: { shape: type.actor.key, offset: type.outboxKeyOffset },
    args: { shape: message.args, offset: outboxArgsOffset },
    from,
    onError: onError && {
      shape: (onError.given as ArrayShape).of,
      offset: onError.offset,
      answer: onError.message.layout,
    },
  };
  return {
    ...{ type, name, args, outboxArgsOffset, outboxBytes, method, onReply, onError, layout },
    id: idOfSpec(spec),
    from: from && { key: arrayOf(from.shape), offset: from.offset },
    isAnswer: spec.isAnswer ?? false,
  };
}

function requireRoomForReply({ label, message: { returns } }: Method, answer: Method): void {
  const { reply } = answer.message.args.fields;
  if (!reply || (returns && typeName(returns) === typeName(reply))) return;
  throw new Refused(
    `${answer.label} takes \`reply\` as ${typeName(reply)}, but ${label} returns ${returns ? typeName(returns) : 'nothing'}.`,
    'Give the two the same type, or give the argument another name.',
  );
}

function requireRoomForCode({ label, message }: Method): void {
  const { code } = message.args.fields;
  if (code?.kind !== 'text' || code.maxBytes >= MAX_CODE_BYTES) return;
  throw new Refused(
    `${label} takes \`code\` as ${typeName(code)}, which is too short for some codes.`,
    `Declare it as text(${MAX_CODE_BYTES}).`,
  );
}
