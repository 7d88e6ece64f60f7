import { compileTime, recordAt, type Group } from '../compiler/intrinsics.js';
import { sizeOfAll } from '../compiler/recorded.js';
import { Captures } from '../compiler/source/closure.js';
import { BYTES, Routine } from '../device/routine.js';
import { f64 } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import { activate, argumentsAt } from './code/activation.js';
import { storeShapeOf, type Store } from './code/key-table.js';
import { writeRecord, type Outbox } from './code/outbox.js';
import { KEPT_FAILURES, valueRoomFor, type ReportPlan } from './code/reporter.js';
import type { Key } from './code/slot.js';
import { messageTypeOf, type MessageType } from './message-type.js';
import type { Method, Plan, RecordType, TypePlan } from './plan.js';

/** The layout of an outbox's records. A record's first word, its tag, is the position of its type in `recordTypes`. */
export interface RecordFormat<S extends RecordType = RecordType> {
  readonly recordTypes: readonly S[];
  /** The size of every record. */
  readonly stride: number;
}

/** A plan, with what its handlers were found to do. Kernels leave out the features that no handler uses. */
export interface Analysis extends ReportPlan {
  readonly plan: Plan;
  /** By a type's id: whether its actors count their random draws. */
  readonly draws: readonly boolean[];
  /** By a method's id: whether it sends, emits, calls `set` on a timer and reads its arguments. */
  readonly sends: readonly boolean[];
  readonly emits: readonly boolean[];
  readonly setsTimers: readonly boolean[];
  readonly readsArguments: readonly boolean[];
  /** By a method's id: whether it uses its type's heap, and so may find that full, or its actor's blocks cold. */
  readonly usesHeap: readonly boolean[];
  /** By a method's id: whether it has no output and no use for time, so that no one can tell which batch it ran in. */
  readonly isSelfContained: readonly boolean[];
  /** What rounds can hold: sent messages, their answers, and timers that fire. */
  readonly messages: RecordFormat<MessageType>;
  /** Whether any message asks for an answer. */
  readonly hasAnswers: boolean;
  readonly events: RecordFormat;
  /** Whether there are any messages or events. */
  readonly hasOutput: boolean;
  /** Whether any method is interruptible. Only then do kernels take the stop word. */
  readonly isInterruptible: boolean;
  /** Whether any message that rounds can hold has a handler that logs. */
  readonly roundsLog: boolean;
  /** The values that the engine's own device code captures, read once for all its kernels. */
  readonly captures: Captures;
}

/** Enough for any check, such as those of a `load`, which is in no plan. */
const LEAST_FAILURE_WORDS = 6;

/** Translates every handler once, to see what it does. That also reports compile errors and fixes captured values. */
export function analysePlan(plan: Plan, before?: Analysis): Analysis {
  const captures = new Captures();
  const findings = plan.methods.map((method) => method && inspect(plan, method, captures));
  const formatOf = <S extends RecordType>(recordTypes: S[]): RecordFormat<S> => ({
    recordTypes,
    stride: recordTypes.reduce((most, { outboxBytes }) => Math.max(most, outboxBytes), 8),
  });
  const draws = (type: TypePlan): boolean =>
    findings.some((each, id) => each?.draws && plan.methods[id]!.type === type);
  const messages = formatOf(
    messageTypesOf(
      plan,
      findings.flatMap((each) => [...(each?.sent ?? [])] as MessageType[]),
    ),
  );
  const events = formatOf(plan.events.filter((event) => findings.some((each) => each?.emitted.has(event))));
  return {
    plan,
    draws: plan.types.map((type) => type.hasDrawn || before?.draws[type.id] || draws(type)),
    sends: findings.map((each) => Boolean(each?.sent.size)),
    emits: findings.map((each) => Boolean(each?.emitted.size)),
    setsTimers: findings.map((each) => Boolean(each?.setsTimers)),
    readsArguments: findings.map((each) => Boolean(each?.readsArguments)),
    usesHeap: findings.map((each) => Boolean(each?.usesHeap)),
    isSelfContained: findings.map(
      (each) => each?.readsNow === false && !each.logs && !each.setsTimers && each.sent.size + each.emitted.size === 0,
    ),
    messages,
    hasAnswers: messages.recordTypes.some(({ isAnswer }) => isAnswer),
    events,
    hasOutput: messages.recordTypes.length + events.recordTypes.length > 0,
    isInterruptible: plan.methods.some((method) => method?.isInterruptible),
    logs: findings.map((each) => Boolean(each?.logs)),
    roundsLog: messages.recordTypes.some(({ method }) => findings[method.id]!.logs),
    formats: [],
    valueRoom: valueRoomFor(
      Math.max(LEAST_FAILURE_WORDS, ...findings.map((each) => each?.failureWords ?? 0)),
      findings.some((each) => each?.buildsMessages) ? KEPT_FAILURES.throws : KEPT_FAILURES.checks,
    ),
    captures,
  };
}

/** All the kinds of message that a plan's rounds can hold, given those that its handlers send, in the order of their methods. */
function messageTypesOf(plan: Plan, sent: readonly MessageType[]): MessageType[] {
  const timers = plan.methods.flatMap((method) => (method?.isTimer ? { method: method.id } : []));
  const asked = [...sent, ...[...(plan.received ?? []), ...timers].map((spec) => messageTypeOf(plan, spec))];
  const answers = asked.flatMap(({ onReply, onError }) => [onReply?.message ?? [], onError?.message ?? []].flat());
  return [...new Set([...asked, ...answers])].sort((a, b) => a.method.id - b.method.id);
}

const note = (found: Set<unknown>, item: unknown): void => void found.add(item);

/** Finds what a handler sends, emits, sets, draws and reads, by translating a kernel of one turn that is never run. */
function inspect(plan: Plan, method: Method, captures: Captures) {
  const { type } = method;
  const [sent, emitted, timers] = [new Set<RecordType>(), new Set<RecordType>(), new Set<string>()];
  const analysis = { plan, draws: plan.types.map(() => false), usesHeap: plan.methods.map(() => false) };

  function body(
    group: Group,
    { store, memory, args, now }: { store: Store; memory: View<number>; args: View<number>; now: number },
  ): void {
    const noting = (recordTypes: Set<RecordType>): Outbox => ({
      open: () => ({
        post(recordType, contents) {
          compileTime(note, recordTypes, recordType);
          writeRecord(memory, 0, 0, recordType, contents);
        },
        restart() {},
        commit() {},
      }),
    });
    group.each((slot) => {
      const key = recordAt<View<Key>>(memory, 0, type.key)[0];
      const actor = activate(analysis, type, store, slot, key, { memory, offset: 0 });
      const replies = method.reply && recordAt<View<unknown>>(memory, 0, method.reply);
      const onSetTimer = (name: string): void => compileTime(note, timers, name);
      const env = { now, sends: noting(sent), events: noting(emitted), onSetTimer };
      actor.turn(method, argumentsAt(method, args, 0), env, replies, 0);
      actor.close();
    });
  }

  const parameters = { store: storeShapeOf(type), memory: BYTES, args: BYTES, now: f64 };
  const routine = new Routine({ parameters, groupSize: 1, body }, captures);
  const [draws, readsArguments] = [routine.uses('store', 'draws'), routine.uses('args')];
  const usesHeap = routine.uses('store', 'heap');
  return {
    sent,
    emitted,
    usesHeap,
    setsTimers: timers.size > 0,
    draws,
    readsArguments,
    logs: routine.logs,
    failureWords: routine.failureWords,
    buildsMessages: routine.sites.some(({ code, recorded }) => code === 'HANDLER_THREW' && sizeOfAll(recorded) > 0),
    readsNow: routine.usesScalar('now'),
  };
}
