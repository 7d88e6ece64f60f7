// Where kernels read their rows. Rows are messages that run in parallel: those of a bulk call or of a large round.

import { copyInto, draftOf, nowhere, objectOf, recordAt, select } from '../../compiler/intrinsics.js';
import { BYTES, LONG_WORDS, pointerTo } from '../../device/routine.js';
import { layoutOf } from '../../schema/layout.js';
import { structShape, type Shape } from '../../schema/shape.js';
import { u32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import type { MessageType } from '../message-type.js';
import type { Method, TypePlan } from '../plan.js';
import { ARGUMENTS, argumentsAt, usedBy, type Activation, type TurnEnvironment } from './activation.js';
import { answeringOf } from './answers.js';
import { recordKey, recordTag } from './outbox.js';
import type { Outcome } from './outcome.js';
import type { Key } from './slot.js';

export interface Message {
  /** Compiles `use` once for each type that the message could be for. */
  withType(use: (type: TypePlan) => void): void;
  keyFor(type: TypePlan): Key;
  run(type: TypePlan, actor: Activation, env: TurnEnvironment): Outcome;
}

/** Where a kernel's rows come from. `columns` is the kernel's parameter of that name. */
export interface RowSource<Columns = never> {
  readonly types: readonly TypePlan[];
  readonly sends: boolean;
  readonly emits: boolean;
  readonly usesHeap: boolean;
  readonly logs: boolean;
  /** Whether any of its methods is interruptible. */
  readonly isInterruptible: boolean;
  readonly columns: Shape;
  messageAt(columns: Columns, row: number): Message;
  /** The size of a row's arguments once `gather` has copied them to faster memory. */
  readonly gatheredBytes: number;
  gather(columns: Columns, row: number, memory: View<number>, offset: number): void;
  /** A row that has been gathered. With `dropsReply`, its reply is checked but not stored, and computed no further. */
  gatheredAt(
    columns: Columns,
    row: number,
    memory: View<number>,
    offset: number,
    dropsReply?: boolean,
  ): Pick<Message, 'run'>;
}

/** Whether its rows may stall for lack of room, after which their chunk runs again. */
export const mayLackRoom = ({ sends, emits, usesHeap }: RowSource): boolean => sends || emits || usesHeap;

interface BulkColumns {
  keys: View<Key>;
  /** `step` is 1 for a column, and 0 for one value that every row gets. */
  args: Record<string, { column: View<{ value: unknown }>; step: number }>;
  replies?: View<unknown>;
}

export function bulkSource(analysis: Analysis, method: Method): RowSource<BulkColumns> {
  const { type, message, argNames } = method;
  const argument = (value: Shape): Shape =>
    structShape({ column: pointerTo(structShape({ value }, 'column')), step: u32 }, 'argument');
  const args = structShape(
    Object.fromEntries(argNames.map((name) => [name, argument(message.args.fields[name])])),
    'args',
  );
  const oldBytes = method.upgrades ? layoutOf(message.args.fields.old).bytes : 0;
  const argumentsIn = ({ args }: BulkColumns, row: number): object =>
    objectOf(argNames, (name) => {
      const { column, step } = args[name];
      if (!method.upgrades || name !== 'old') return draftOf(column[Math.imul(row, step)], ARGUMENTS).value;
      // An upgrade reads these words as a packed state, which needs an offset in bytes.
      return recordAt(column[0].value as View<number>, Math.imul(row, step) * oldBytes, message.args.fields.old);
    });
  const replies = message.returns && pointerTo(message.returns);
  return {
    types: [type],
    sends: analysis.sends[method.id],
    emits: analysis.emits[method.id],
    usesHeap: analysis.usesHeap[method.id],
    logs: analysis.logs[method.id],
    isInterruptible: method.isInterruptible,
    columns: structShape({ keys: pointerTo(type.actor.key), args, ...(replies && { replies }) }, 'columns'),
    messageAt: (columns, row) => ({
      withType: (use) => use(type),
      keyFor: () => columns.keys[row],
      run: (_, actor, env) => actor.turn(method, argumentsIn(columns, row), env, columns.replies, row),
    }),
    gatheredBytes: method.replyOffset - method.argsOffset,
    gather: (columns, row, memory, offset) =>
      copyInto(recordAt(memory, offset, method.args), 0, argumentsIn(columns, row)),
    gatheredAt(columns, row, memory, offset, dropsReply) {
      const target = replies && dropsReply ? recordAt<View<unknown>>(nowhere(), 0, replies) : columns.replies;
      return {
        run: (_, actor, env) => actor.turn(method, argumentsAt(method, memory, offset), env, target, row),
      };
    },
  };
}

/** The messages that handlers have sent, or else one-way calls in the format `calls`, whose replies are checked as any call's. */
export function messageSource(analysis: Analysis, calls?: Analysis['messages']): RowSource<View<number>> {
  const { recordTypes, stride } = calls ?? analysis.messages;
  const isSent = !calls;
  // Messages that differ only in their sender share one copy of their handler.
  const isAnswered = ({ onReply, onError }: MessageType): boolean => Boolean(onReply ?? onError);
  const caseOf = (message: MessageType): MessageType =>
    isAnswered(message) ? message : recordTypes.find((each) => each.method === message.method && !isAnswered(each))!;
  const cases = [...new Set(recordTypes.map(caseOf))];
  const casePositions = recordTypes.map((message) => cases.indexOf(caseOf(message)));
  const replyShapes = cases.map(({ method: { message } }) => calls && message.returns && pointerTo(message.returns));
  const types = [...new Set(recordTypes.map(({ type }) => type))];
  const typePositions = recordTypes.map(({ type }) => types.indexOf(type));

  function messageIn(row: number, memory: View<number>, offset: number): Message {
    const tag = recordTag(memory, offset);
    return {
      withType: (use) => select(typePositions[tag], types.length, (position) => use(types[position])),
      keyFor: (type) => recordKey(type, memory, offset),
      run(type, actor, env) {
        let outcome = { failure: 0, steps: 0 };
        select(cases.length < recordTypes.length ? casePositions[tag] : tag, cases.length, (known) => {
          const message = cases[known];
          const { method } = message;
          if (method.type !== type) return;
          const args = argumentsAt(method, memory, offset + method.outboxArgsOffset);
          const replies = replyShapes[known] && recordAt<View<unknown>>(nowhere(), 0, replyShapes[known]);
          const answers = (message.onReply ?? message.onError) && {
            sends: env.sends,
            answering: answeringOf(message, memory, offset),
          };
          outcome = actor.turn(method, args, { ...usedBy(analysis, method, env), isSent, ...answers }, replies, row);
        });
        return outcome;
      },
    };
  }

  return {
    types,
    sends: cases.some((message) => analysis.sends[message.method.id] || isAnswered(message)),
    emits: cases.some(({ method }) => analysis.emits[method.id]),
    usesHeap: cases.some(({ method }) => analysis.usesHeap[method.id]),
    logs: cases.some(({ method }) => analysis.logs[method.id]),
    isInterruptible: cases.some(({ method }) => method.isInterruptible),
    columns: BYTES,
    messageAt: (inbox, row) => messageIn(row, inbox, row * stride),
    gatheredBytes: stride,
    gather: (inbox, row, memory, offset) => copyRecord(stride, memory, offset, inbox, row * stride),
    gatheredAt: (_, row, memory, offset) => messageIn(row, memory, offset),
  };
}

export function copyRecord(
  stride: number,
  target: View<number>,
  targetOffset: number,
  source: View<number>,
  sourceOffset: number,
): void {
  const to = recordAt<View<bigint>>(target, targetOffset, LONG_WORDS);
  const from = recordAt<View<bigint>>(source, sourceOffset, LONG_WORDS);
  for (let word = 0; word < stride / 8; word++) to[word] = from[word];
}
