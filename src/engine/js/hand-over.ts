// Device code for a turn on the `js` device. The compiled handler has a dry run, which makes the checks that V8 cannot, such
// as the step budget. The host then calls the handler itself, and what that did is applied in the compiled one's place.

import { NOWHERE, type Backing, type EntryKey, type KeyedBacking, type ListBacking } from '../../compiler/backing.js';
import {
  callHost,
  compileTime,
  copyInto,
  copyToDraft,
  fail,
  giveUp,
  nowhere,
  objectOf,
  recordAt,
  select,
  unroll,
} from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { Header } from '../../schema/collections.js';
import type { ArrayShape, StructShape } from '../../schema/shape.js';
import type { View } from '../../schema/value-types.js';
import type { Answering } from '../code/answers.js';
import type { Store } from '../code/key-table.js';
import { writeRecord, type Contents, type Outbox } from '../code/outbox.js';
import type { Outcome } from '../code/outcome.js';
import type { Reporting } from '../code/reporter.js';
import type { Slot } from '../code/slot.js';
import { timeOf } from '../code/timer-index.js';
import type { TurnParts } from '../code/turn-object.js';
import type { openTimers } from '../code/turn-timers.js';
import { UNIT_BYTES } from '../heap/layout.js';
import type { TurnHeap } from '../heap/turn-heap.js';
import type { Method, Plan, RecordType, TypePlan } from '../plan.js';
import { isStall, STALL } from '../stall.js';
import { postedBy, protocolOf, SIGNAL, VALUE_OFFSET, type Input, type Request, type RequestKind } from './protocol.js';

/** A turn that is about to call its handler. */
export interface OpenTurn extends Omit<TurnParts, 'timers'> {
  timers: ReturnType<typeof openTimers>;
  backings: Record<string, Backing>;
  including: TurnHeap['including'];
}

/** The parts of a `TurnEnvironment` that matter here. */
interface Environment {
  sends?: Outbox;
  events?: Outbox;
  answering?: Answering;
  reporting?: Reporting;
  lookAhead?: unknown;
  instead?: (turn: OpenTurn) => void;
}

type Hooks = { onCommit(): void; onFailure(failure: number): void };
type RunTurn<E> = (
  method: Method,
  args: object,
  env: E,
  replies: View<unknown> | undefined,
  row: number,
  then?: Hooks,
) => Outcome;

/** How a dry run ends that would have committed. As a stall, it is rolled back with no further effect. */
const PASSED = STALL.noSlot + 255;

/** About how many loop iterations of a kernel take as long as a turn in V8. It keeps a launch from holding up the event loop. */
const STEPS_PER_TURN = 4096;

const nothing = (): void => {};
const notePost = (plan: Plan, method: Method, record: RecordType): void => void postedBy(plan, method).add(record);
const declaredTimersOf = ({ actor }: TypePlan): readonly string[] => actor.timers ?? [];
const fieldsOf = ({ of }: ArrayShape): string[] => Object.keys((of as StructShape).fields);

/** Its outboxes check what is posted and drop it, and end the turn where it would commit. */
function dryRunOf<E extends Environment>(plan: Plan, method: Method, env: E): E {
  const outbox: Outbox = {
    open: () => ({
      post(record, contents) {
        compileTime(notePost, plan, method, record);
        writeRecord(nowhere(), 0, 0, record, contents);
      },
      restart: nothing,
      commit: () => giveUp(PASSED),
    }),
  };
  const answering = env.answering && { replies: env.answering.replies, postReply: nothing };
  // It logs no lines, since V8 does. An answer to a failure takes only its site's number, with no values.
  const reporting: Reporting = (_, row) => ({ failure: env.reporting!(method, row).failure });
  const keepsValues = env.reporting && !env.answering?.postError;
  return { ...env, sends: outbox, events: outbox, answering, reporting: keepsValues ? reporting : undefined };
}

/** An actor's turns as they run on the `js` device, given how they run on the others. */
export function handingOver<E extends Environment>(
  { plan, draws }: { plan: Plan; draws: readonly boolean[] },
  { store, slot, held }: { store: Store; slot: number; held: Slot },
  turn: RunTurn<E>,
): RunTurn<E> {
  const signal = (value: number): number => callHost(store.counters, value);

  return (method, args, env, replies, row, then): Outcome => {
    if (env.lookAhead) return { failure: 0, steps: 0 };
    if (method.isLoad) return (signal(SIGNAL.overwrite), turn(method, args, env, replies, row, then));
    const { type, upgrades } = method;
    const start = signal(SIGNAL.locate);
    const status = recordAt<View<number>>(store.counters, start, WORDS);
    const exchange = (shape: ArrayShape): View<never> => recordAt(store.counters, start + VALUE_OFFSET, shape);
    let steps = STEPS_PER_TURN;

    function instead(open: OpenTurn): void {
      const dryRun = open.including(() => turn(method, args, dryRunOf(plan, method, env), replies, row));
      const failure = dryRun.failure === PASSED ? 0 : dryRun.failure;
      steps = STEPS_PER_TURN + dryRun.steps;
      if (isStall(failure)) giveUp(failure);

      const { input, requests } = compileTime(protocolOf, plan, method);
      const stored = args as { old: View<number>; oldEntries: View<number> };
      const old = upgrades ? recordAt<View<Record<string, Header>>>(stored.old, 0, upgrades.inSlot)[0] : {};
      const reply = replies ? { replies, row } : { replies: env.answering?.replies, row: 0 };
      const values: Record<keyof Input, unknown> = {
        ...{ key: open.key, args, state: open.state, old, now: open.now },
        lengths: objectOf(type.collectionNames, (name) => open.backings[name].length()),
        timers: objectOf(compileTime(declaredTimersOf, type), (name) => timeOf(open.timers.draft[name])),
        draws: draws[type.id] ? store.draws[slot] : 0n,
        isNew: held.life === 0,
        wantsReply: reply.replies !== undefined,
      };
      copyInto(exchange(input), 0, values);
      status[0] = failure;

      // Calling `random` is what makes a type count its draws.
      const target = {
        ...open,
        ...reply,
        old,
        oldEntries: stored.oldEntries,
        draw: draws[type.id] ? open.random : nothing,
      };
      for (let next = signal(SIGNAL.begin + method.id); next !== 0; next = signal(SIGNAL.next)) {
        select(next - 1, requests.length, (known) => {
          const request = requests[known];
          SERVE[request.kind](request, exchange(request.value), target);
        });
      }
      if (failure !== 0) giveUp(failure);
    }

    // The outcome cannot tell whether it committed, since a failure that `onError` takes is none.
    const hooks = {
      onCommit: () => (signal(SIGNAL.commit), then?.onCommit()),
      onFailure: (failure: number) => then?.onFailure(failure),
    };
    status[0] = turn(method, args, { ...env, instead }, replies, row, hooks).failure;
    return { failure: signal(SIGNAL.end), steps };
  };
}

interface Target extends OpenTurn {
  replies: View<unknown> | undefined;
  row: number;
  old: Record<string, Header>;
  oldEntries: View<number>;
  draw(): unknown;
}

/** All the fields that a request's value may have. */
type RequestValue = Contents &
  Record<'position' | 'start' | 'from' | 'to' | 'atMs', number> & { entry: { key: EntryKey }; reply: unknown };

const listIn = ({ backings }: Target, { name }: Request) => backings[name] as ListBacking;
const keyedIn = ({ backings }: Target, { name }: Request) => backings[name] as KeyedBacking;

const entryAt = (memory: View<number>, offset: number, { entry }: Request): View<unknown> =>
  recordAt(memory, offset, entry!.shape);

const SERVE: Record<RequestKind, (request: Request, exchange: View<RequestValue>, turn: Target) => unknown> = {
  read(request, exchange, { backings }) {
    const { memory, offsetOf, seek } = backings[request.name];
    const position = seek ? seek(exchange[0].position) : exchange[0].position;
    copyInto(exchange, 0, { position: position + 1, entry: entryAt(memory, offsetOf(position), request)[0] });
  },
  readOld(request, exchange, { old, oldEntries }) {
    const { position } = exchange[0];
    const offset = old[request.name].block * UNIT_BYTES + position * request.entry!.stride;
    copyInto(exchange, 0, { position: position + 1, entry: entryAt(oldEntries, offset, request)[0] });
  },
  resize(request, exchange, turn) {
    const { start, from, to } = exchange[0];
    listIn(turn, request).resizeRange(start, from, to, nothing);
  },
  store(request, exchange, turn) {
    const [list, { position, entry }] = [listIn(turn, request), exchange[0]];
    list.beforeWrite(position, 0, request.entry!.stride, request.entry!.align);
    copyInto(entryAt(list.memory, list.offsetOf(position), request), 0, entry);
  },
  put(request, exchange, turn) {
    const [keyed, { entry }] = [keyedIn(turn, request), exchange[0]];
    let position = keyed.find!(entry.key, nothing);
    if (position === NOWHERE) position = keyed.add(entry.key);
    else keyed.beforeWrite(position, 0, request.entry!.stride, request.entry!.align);
    copyInto(entryAt(keyed.memory, keyed.offsetOf(position), request), 0, entry);
  },
  delete: (request, exchange, turn) => void keyedIn(turn, request).remove(exchange[0].key),
  clear: (request, _, turn) => keyedIn(turn, request).clear(),
  state({ value }, exchange, { state }) {
    const names = compileTime(fieldsOf, value);
    unroll(names.length, (i) => copyToDraft(state, names[i], exchange[0][names[i] as keyof RequestValue]));
  },
  timer: ({ name }, exchange, { timers }) => timers.set(name, exchange[0].atMs),
  send({ record }, exchange, { key: from, postMessage }) {
    const { key, args, onReply, onError } = exchange[0];
    postMessage(record!, { key, args, from, onReply, onError });
  },
  emit: ({ record }, exchange, { key, postEvent }) => postEvent(record!, { key, args: exchange[0].args }),
  draw: (_, __, { draw }) => void draw(),
  remove: (_, __, { remove }) => remove!(),
  reply: (_, exchange, { replies, row }) => replies && copyInto(replies, row, exchange[0].reply),
  fail: ({ failure }) => fail(failure!),
};
