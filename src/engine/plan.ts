import { GpuActorsError } from '../base/errors.js';
import { UserCode, type Budget } from '../compiler/intrinsics.js';
import { Captures } from '../compiler/source/closure.js';
import { DEFAULT_STEP_BUDGET, withoutHandlers, type Behaviour, type DeviceFunction } from '../schema/actor.js';
import { splitState } from '../schema/collections.js';
import { rowBytesOf } from '../schema/columns.js';
import { signatureOf, timersOf, type ActorShape, type MessageShape } from '../schema/contract.js';
import { layoutOf, roundUp } from '../schema/layout.js';
import { typeSeedOf } from '../schema/random.js';
import {
  defineShape,
  fitsRegister,
  limitExceeded,
  structShape,
  type Shape,
  type StructShape,
} from '../schema/shape.js';
import { f64, u32, u64, u8 } from '../schema/types.js';
import { KEY_OFFSET } from './call-record.js';
import { contentsOf, geometryOf } from './changes/record.js';
import { trackingOf, type Tracking } from './changes/slot-layout.js';
import { planCollections, type CollectionPlan } from './heap/layout.js';
import { LOG_BYTES } from './heap/turn-heap.js';

/** The layouts and handlers of a silo's actor types. Device code captures it, so each field is a constant there. */
export interface Plan {
  readonly types: readonly TypePlan[];
  /** By id. Id 0 is no method, and stands for a call that is skipped. */
  readonly methods: readonly (Method | undefined)[];
  readonly events: readonly RecordType[];
  readonly limits: Limits;
  /** Only in a shard's plan: the messages that other shards send, besides those that its own handlers send. */
  readonly received?: readonly MessageSpec[];
  /** Set on the `js` device, whose kernels hand each turn to the host. */
  readonly runsInV8?: boolean;
}

/** A way in which a message is sent: to which method, from which type, and with which methods as its answers. */
export interface MessageSpec {
  readonly method: number;
  readonly from?: { readonly actor: string; readonly key: Shape };
  readonly onReply?: number;
  readonly onError?: number;
  readonly isAnswer?: boolean;
}

export interface Limits {
  /** How many rounds of sent messages may follow a batch's own, and how many messages those may have in all. */
  readonly rounds: number;
  readonly sends: number;
  /** How much memory actors may take on the device, and how much cold ones may take on the host. */
  readonly deviceBytes: number;
  readonly hostBytes: number;
}

export interface TypePlan {
  readonly id: number;
  readonly actor: ActorShape;
  /** Whether keys are looked up in a key table. Otherwise a key is its slot's index. */
  readonly hashed: boolean;
  /** How many keys a `dense` type has. It is hashed all the same if that many slots do not fit on the device. */
  readonly denseCount: number | undefined;
  /** The names of its timers, with that of its expiry last. */
  readonly timers: readonly string[];
  /** A slot holds `life`, `state`, any `timers`, and the key's bits if it is hashed. */
  readonly slot: StructShape;
  readonly slotBytes: number;
  readonly keyOffset: number;
  readonly lifeOffset: number;
  /** A key as the table stores it: an array of u32 or of one u64, with this many 32-bit words. */
  readonly keyBits: Shape;
  readonly keyWords: number;
  /** An array of one key, as the handlers see it. */
  readonly key: Shape;
  /** Where the key is in a message or event record. */
  readonly outboxKeyOffset: number;
  /** The layout of a lane's undo log, if the state has arrays, which turns write in place. */
  readonly undo: StructShape | undefined;
  /** The collections in its state, and their names. A type that has any has a heap. */
  readonly collections: readonly CollectionPlan[];
  readonly collectionNames: readonly string[];
  /** Where a lane's log of writes to the heap starts, after the other. */
  readonly heapLogOffset: number;
  readonly seed: bigint;
  /** Only for a durable type, whose slots also hold `changed`, and `pages` if its state is large. */
  readonly tracking: Tracking | undefined;
  /** Whether its stored actors have drawn random numbers. Their counts are then kept even if no handler draws now. */
  readonly hasDrawn: boolean;
}

/** What storage says about a type's stored actors. */
export interface TypeHistory {
  readonly hasDrawn: boolean;
  /** Set if its stored actors have an older version. */
  readonly outdated?: Outdated;
}

export interface Outdated {
  /** Left out to compile an upgrade from any version. */
  readonly version?: number;
  readonly state: StructShape;
}

/** A kind of message or event. Its records are a tag word, then a key, then arguments. */
export interface RecordType {
  readonly type: TypePlan;
  readonly name: string;
  /** An array of one struct. */
  readonly args: Shape;
  readonly outboxArgsOffset: number;
  readonly outboxBytes: number;
}

export interface Method extends RecordType {
  readonly id: number;
  readonly message: MessageShape;
  /** As in "Sensor.observe". */
  readonly label: string;
  /** Set for a type's `upgrade`, which only recovery calls, in bulk. `inSlot` is an array of one stored state. */
  readonly upgrades: (Outdated & { readonly inSlot: Shape; readonly hasCollections: boolean }) | undefined;
  /** Set for the handler of a timer, which has the timer's name. Only the engine sends it. */
  readonly isTimer: boolean;
  /** Set for a method of `load`, which is in no plan and has the id 0. Its turns call no handler. */
  readonly isLoad?: boolean;
  readonly handler: UserCode;
  readonly init: UserCode | undefined;
  readonly budget: Budget;
  /** Whether its turns poll the stop word, which they do if its step budget is above the default. */
  readonly isInterruptible: boolean;
  readonly argNames: readonly string[];
  /** An array of one reply. */
  readonly reply: Shape | undefined;
  /** The offsets and sizes of the parts of its call record. */
  readonly argsOffset: number;
  readonly requestWords: number;
  /** Up to the reply's last byte, with no padding after that. */
  readonly replyBytes: number;
  readonly replyWords: number;
  readonly replyOffset: number;
  readonly recordBytes: number;
}

// These limits follow from the 4 KiB of parameters that a kernel can have.
export const MAX_TYPES = 64;
export const MAX_TABLE_FIELDS = 50;
export const MAX_MESSAGE_FIELDS = 160;

/** The size of a slot's count of random draws. It is always budgeted for, since replacement handlers may start to draw. */
const DRAWS_BYTES = 8;

/** `upgrade` as a message. The stored state is passed as words: it may have more fields than a kernel has parameters. */
const upgradeMessageOf = ({ state }: Outdated): MessageShape => ({
  name: 'upgrade',
  args: structShape(
    {
      fromVersion: f64,
      old: arrayOf(u64, Math.ceil(layoutOf(splitState(state).inSlot).bytes / 8) || 1),
      // The start of the entries of all the stored collections.
      ...(splitState(state).collections.length > 0 && { oldEntries: arrayOf(u64) }),
    },
    'upgrade',
  ),
  returns: undefined,
  readonly: false,
});

const TIMER_ARGS = structShape({ atMs: f64 }, 'timer');
const timerMessagesOf = ({ timers }: TypePlan): MessageShape[] =>
  timers.map((name) => ({ name, args: TIMER_ARGS, returns: undefined, readonly: false }));

const expire = ({ remove }: { remove(): void }): void => remove();

export const arrayOf = (of: unknown, length = 1): Shape => defineShape({ kind: 'array', of: of as Shape, length });
/** The layout of the `Log` in `code/undo-log.ts`, for a slot of this many 8-byte words. */
const undoShapeOf = (words: number): StructShape =>
  structShape({ old: arrayOf(u64, words), word: arrayOf(u32, words), entry: arrayOf(u32, words) }, 'undo');

/** Lays out the types. `fits` says whether the device has room for a dense type's slots. A durable silo gives `histories`. */
export function makePlan(
  behaviours: readonly Behaviour[],
  seed: number,
  limits: Limits,
  fits: (bytes: number) => boolean,
  histories?: readonly TypeHistory[],
): Plan {
  if (behaviours.length > MAX_TYPES)
    throw limitExceeded(`A silo hosts at most ${MAX_TYPES} types of actor. Spread them over several.`);
  const pointersOf = ({ tables, state }: ActorShape): number =>
    layoutOf(tables).leaves.length + Math.sign(splitState(state).collections.length);
  if (behaviours.reduce((sum, { actor }) => sum + pointersOf(actor), 0) > MAX_TABLE_FIELDS) {
    throw limitExceeded(
      `A silo's tables may have ${MAX_TABLE_FIELDS} fields in all, and each type that has collections counts as one. Gather like fields in an array.`,
    );
  }
  const types = behaviours.map(({ actor }, id) => {
    const direct = planType(actor, id, seed, false, histories?.[id]);
    const isDirect = direct.denseCount !== undefined && fits(direct.denseCount * (direct.slotBytes + DRAWS_BYTES));
    return isDirect ? direct : planType(actor, id, seed, true, histories?.[id]);
  });
  const methods: (Method | undefined)[] = [undefined];
  const pinned = behaviours.map(withPinnedCaptures);
  for (const type of types) methods.push(...planMethods(methods.length, type, pinned[type.id]));
  for (const type of types) methods.push(...planTimers(methods.length, type, pinned[type.id]));
  for (const type of types) {
    const [behaviour, outdated] = [pinned[type.id], histories?.[type.id].outdated];
    if (!outdated || !behaviour.upgrade) continue;
    const asMessage = { ...behaviour, handlers: [behaviour.upgrade], init: undefined };
    const [method] = planMethods(methods.length, type, asMessage, [upgradeMessageOf(outdated)]);
    const { inSlot, collections } = splitState(outdated.state);
    methods.push({
      ...method,
      upgrades: { ...outdated, inSlot: arrayOf(inSlot), hasCollections: collections.length > 0 },
    });
  }
  const events = types.flatMap((type) =>
    Object.entries(type.actor.events).map(([name, fields]) => planRecord(type, name, fields)),
  );
  return { types, methods, events, limits };
}

/** A plan that is good only for layouts and for compiling handlers, in a process that runs none of them. */
export const outlinePlan = (behaviours: readonly Behaviour[]): Plan =>
  makePlan(behaviours, 0, { rounds: 0, sends: 0, deviceBytes: 0, hostBytes: 0 }, () => true);

type Pinned = Behaviour & { readonly captures: Captures };

/** The same behaviour, with its captured values read once and shared by every kernel and plan that it goes into. */
export const withPinnedCaptures = (behaviour: Behaviour): Pinned => ({ captures: new Captures(), ...behaviour });

/** By their ids, the methods that single calls can reach. */
export const callableMethodsOf = ({ methods }: Plan): Plan['methods'] =>
  methods.map((method) => (method?.upgrades || method?.isTimer ? undefined : method));

export const findType = ({ types }: Plan, actor: ActorShape): TypePlan | undefined =>
  types.find((type) => signatureOf(type.actor) === signatureOf(actor));

export function requireType(plan: Plan, actor: ActorShape): TypePlan {
  const type = findType(plan, actor);
  if (type) return type;
  const namesake = plan.types.some((each) => each.actor.name === actor.name);
  throw new GpuActorsError(
    'UNKNOWN_ACTOR',
    namesake
      ? `This silo hosts ${actor.name} with another contract. Use the same one, or start another silo.`
      : `This silo does not host ${actor.name}. List its implementation in startSilo({ actors }).`,
  );
}

/** The same plan with other handlers for one type. Every method keeps its id and its layout. */
export function withBehaviour(plan: Plan, type: TypePlan, behaviour: Behaviour): Plan {
  const firstOf = (isTimer: boolean): number =>
    plan.methods.findIndex((method) => method?.type === type && method.isTimer === isTimer);
  const pinned = withPinnedCaptures(behaviour);
  const methods = [...plan.methods];
  for (const method of [...planMethods(firstOf(false), type, pinned), ...planTimers(firstOf(true), type, pinned)])
    methods[method.id] = method;
  return { ...plan, methods };
}

function planType(actor: ActorShape, id: number, seed: number, hashed: boolean, history?: TypeHistory): TypePlan {
  const key = layoutOf(actor.key);
  const keyBits = key.align === 8 ? arrayOf(u64) : arrayOf(u32, Math.ceil(key.bytes / 4));
  const timers = timersOf(actor);
  const stored = { key: actor.key, state: actor.state, timers };
  const { pages } = geometryOf(stored);
  const contents = contentsOf(stored).fields;
  // A durable slot puts what is stored first, so that only the key can lie among its leaves.
  const fields = history
    ? { ...contents, life: u8, changed: u8, ...(pages > 0 && { pages: arrayOf(u8, pages) }) }
    : { life: u8, ...contents };
  const slot = structShape({ ...(hashed && { key: keyBits }), ...fields }, actor.name);
  const { bytes, leaves } = layoutOf(slot);
  const inPlace = staysInMemory(splitState(actor.state).inSlot);
  // The undo log saves whole 8-byte words, which must not reach into a neighbour.
  const slotBytes = roundUp(bytes, inPlace ? 8 : history ? 4 : 1);
  const undo = inPlace ? undoShapeOf(slotBytes / 8) : undefined;
  const collections = planCollections(actor.state, slot, history !== undefined);
  return {
    id,
    actor,
    hashed,
    denseCount: actor.key.kind === 'scalar' ? actor.key.count : undefined,
    timers,
    slot,
    slotBytes,
    keyOffset: leaves[0].offset,
    lifeOffset: leaves.find(({ path }) => path[0] === 'life')!.offset,
    keyBits,
    keyWords: layoutOf(keyBits).bytes / 4,
    key: arrayOf(actor.key),
    outboxKeyOffset: roundUp(4, key.align),
    undo,
    collections,
    collectionNames: collections.map(({ name }) => name),
    heapLogOffset: undo ? layoutOf(undo).bytes : 0,
    seed: typeSeedOf(seed, actor.name),
    tracking: history && trackingOf(stored, slot, slotBytes),
    hasDrawn: history?.hasDrawn ?? false,
  };
}

const staysInMemory = (shape: Shape): boolean =>
  shape.kind === 'struct' ? Object.values(shape.fields).some(staysInMemory) : !fitsRegister(shape);

function planRecord(type: TypePlan, name: string, args: StructShape): RecordType {
  const { bytes, align } = layoutOf(args);
  const outboxArgsOffset = roundUp(type.outboxKeyOffset + layoutOf(type.actor.key).bytes, Math.max(4, align));
  return { type, name, args: arrayOf(args), outboxArgsOffset, outboxBytes: roundUp(outboxArgsOffset + bytes, 8) };
}

function planMethods(firstId: number, type: TypePlan, behaviour: Pinned, messages = type.actor.messages): Method[] {
  const { actor } = type;
  const { captures } = behaviour;
  const code = (fn: DeviceFunction, owner: string): UserCode =>
    new UserCode(fn, { checked: true, wraps: false, fast: behaviour.fastMath, owner, captures });

  return messages.map((message, position) => {
    const label = `${actor.name}.${message.name}`;
    const args = layoutOf(message.args);
    const reply = message.returns ? layoutOf(message.returns) : { bytes: 0, leaves: [] };
    if (firstId > 0 && args.leaves.length + reply.leaves.length > MAX_MESSAGE_FIELDS) {
      throw limitExceeded(
        `${label} has over ${MAX_MESSAGE_FIELDS} fields in its arguments and reply. Gather like fields in an array.`,
      );
    }
    const argsOffset = KEY_OFFSET + roundUp(layoutOf(actor.key).bytes, 8);
    const replyOffset = argsOffset + roundUp(args.bytes, 8);
    const replyBytes = Math.max(0, ...reply.leaves.map((leaf) => leaf.offset + rowBytesOf(leaf)));
    return {
      ...planRecord(type, message.name, message.args),
      id: firstId + position,
      message,
      label,
      upgrades: undefined,
      isTimer: false,
      handler: code(behaviour.handlers[position], label),
      init: behaviour.init && code(behaviour.init, `${actor.name}.init`),
      budget: { steps: behaviour.stepBudget, owner: label },
      isInterruptible: behaviour.stepBudget > DEFAULT_STEP_BUDGET,
      argNames: Object.keys(message.args.fields),
      reply: message.returns && arrayOf(message.returns),
      argsOffset,
      requestWords: Math.ceil((argsOffset + args.bytes) / 4),
      replyBytes,
      replyWords: Math.ceil(replyBytes / 4),
      replyOffset,
      recordBytes: replyOffset + roundUp(reply.bytes, 8),
    };
  });
}

/** A timer fires only in an actor that exists, so its turn needs no `init`. */
function planTimers(firstId: number, type: TypePlan, behaviour: Pinned): Method[] {
  const handlers = [...behaviour.handlers.slice(type.actor.messages.length), expire];
  const methods = planMethods(firstId, type, { ...behaviour, handlers, init: undefined }, timerMessagesOf(type));
  return methods.map((method) => ({ ...method, isTimer: true }));
}

/** A method whose turn overwrites some fields of an actor with its arguments. They may be more than one kernel can take. */
export function planLoad(type: TypePlan, args: StructShape): Method {
  const behaviour = withPinnedCaptures({ ...withoutHandlers(type.actor), handlers: [() => {}] });
  const [method] = planMethods(0, type, behaviour, [{ name: 'load', args, returns: undefined, readonly: false }]);
  const label = `load(${type.actor.name})`;
  return { ...method, label, isLoad: true, budget: { steps: 2 ** 31 - 1, owner: label } };
}

export const undoBytesOf = (types: readonly TypePlan[]): number =>
  Math.max(
    0,
    ...types.map(({ heapLogOffset, collections }) => heapLogOffset + (collections.length > 0 ? LOG_BYTES : 0)),
  );
