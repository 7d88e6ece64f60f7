import { UserCode, type Budget } from '../compiler/intrinsics.js';
import type { Behaviour, DeviceFunction } from '../schema/actor.js';
import { rowBytesOf } from '../schema/columns.js';
import type { ActorShape, MessageShape } from '../schema/contract.js';
import { GpuActorsError } from '../schema/errors.js';
import { layoutOf, roundUp } from '../schema/layout.js';
import { typeSeedOf } from '../schema/random.js';
import { defineShape, structShape, type Shape, type StructShape } from '../schema/shape.js';
import { STORAGE } from '../schema/storage.js';
import { u32, u64, u8 } from '../schema/types.js';
import { ARGS_OFFSET } from './call-record.js';
import { undoShapeOf } from './code/undo-log.js';

/** All that is fixed about a silo's actors. Device code captures it, so each field is a constant there. */
export interface Plan {
  readonly types: readonly TypePlan[];
  /** By id. Id 0 is no method: a call that is skipped. */
  readonly methods: readonly (Method | undefined)[];
}

export interface TypePlan {
  readonly id: number;
  readonly actor: ActorShape;
  /** Keys are looked up in a table, rather than used as slots. */
  readonly hashed: boolean;
  readonly wideKeys: boolean;
  /** A slot holds `life`, `state`, and the key's bits if it is hashed. */
  readonly slot: StructShape;
  readonly slotBytes: number;
  readonly keyOffset: number;
  /** One key as the table stores it, and one as the handlers see it. Each is an array of one. */
  readonly keyBits: Shape;
  readonly key: Shape;
  /** What a lane needs to undo a turn's writes to arrays, if the state has any. */
  readonly undo: StructShape | undefined;
  readonly seed: bigint;
}

export interface Method {
  readonly id: number;
  readonly type: TypePlan;
  readonly message: MessageShape;
  /** As in "Sensor.observe". */
  readonly label: string;
  readonly handler: UserCode;
  readonly init: UserCode | undefined;
  readonly budget: Budget;
  readonly argNames: readonly string[];
  /** The reply as an array of one. */
  readonly reply: Shape | undefined;
  /** The sizes of its call record, and where in that the reply goes. */
  readonly requestWords: number;
  readonly replyWords: number;
  readonly replyOffset: number;
  readonly recordBytes: number;
}

// Both follow from the 512 parameters that a kernel can have.
const MAX_TYPES = 100;
const MAX_MESSAGE_FIELDS = 200;

const one = (of: Shape): Shape => defineShape({ kind: 'array', of, length: 1 });

export function makePlan(behaviours: readonly Behaviour[], seed: number): Plan {
  if (behaviours.length > MAX_TYPES) {
    throw new GpuActorsError(
      'LIMIT_EXCEEDED',
      `A silo hosts at most ${MAX_TYPES} types of actor. Spread them over several.`,
    );
  }
  const types = behaviours.map(({ actor }, id) => planType(actor, id, seed));
  const methods: (Method | undefined)[] = [undefined];
  behaviours.forEach((behaviour, id) => {
    behaviour.handlers.forEach((handler, position) => {
      methods.push(planMethod(methods.length, types[id], behaviour.actor.messages[position], handler, behaviour));
    });
  });
  return { types, methods };
}

function planType(actor: ActorShape, id: number, seed: number): TypePlan {
  const hashed = actor.key.count === undefined;
  const wideKeys = STORAGE[actor.key.storage].bytes === 8;
  const keyBits = (wideKeys ? u64 : u32) as Shape;
  const slot = structShape({ ...(hashed && { key: keyBits }), life: u8, state: actor.state }, actor.name);
  const { bytes, leaves } = layoutOf(slot);
  const inPlace = hasArrays(actor.state);
  // The undo log saves whole 8-byte words, which must not reach into a neighbour.
  const slotBytes = inPlace ? roundUp(bytes, 8) : bytes;
  return {
    id,
    actor,
    hashed,
    wideKeys,
    slot,
    slotBytes,
    keyOffset: leaves[0].offset,
    keyBits: one(keyBits),
    key: one(actor.key),
    undo: inPlace ? undoShapeOf(slotBytes / 8) : undefined,
    seed: typeSeedOf(seed, actor.name),
  };
}

const hasArrays = (shape: Shape): boolean =>
  shape.kind === 'array' || (shape.kind === 'struct' && Object.values(shape.fields).some(hasArrays));

function planMethod(
  id: number,
  type: TypePlan,
  message: MessageShape,
  handler: DeviceFunction,
  behaviour: Behaviour,
): Method {
  const label = `${type.actor.name}.${message.name}`;
  const args = layoutOf(message.args);
  const reply = message.returns ? layoutOf(message.returns) : { bytes: 0, leaves: [] };
  if (args.leaves.length + reply.leaves.length > MAX_MESSAGE_FIELDS) {
    throw new GpuActorsError(
      'LIMIT_EXCEEDED',
      `${label} has over ${MAX_MESSAGE_FIELDS} fields in its arguments and reply. Gather like fields in an array.`,
    );
  }
  const code = (fn: DeviceFunction, owner: string): UserCode =>
    new UserCode(fn, { checked: true, wraps: false, fast: behaviour.fastMath, owner });
  const replyOffset = ARGS_OFFSET + roundUp(args.bytes, 8);
  return {
    id,
    type,
    message,
    label,
    handler: code(handler, label),
    init: behaviour.init && code(behaviour.init, `${type.actor.name}.init`),
    budget: { steps: behaviour.stepBudget, owner: label },
    argNames: Object.keys(message.args.fields),
    reply: message.returns && one(message.returns),
    requestWords: Math.ceil((ARGS_OFFSET + args.bytes) / 4),
    replyWords: Math.ceil(Math.max(0, ...reply.leaves.map((leaf) => leaf.offset + rowBytesOf(leaf))) / 4),
    replyOffset,
    recordBytes: replyOffset + roundUp(reply.bytes, 8),
  };
}

export const undoBytesOf = ({ undo }: TypePlan): number => (undo ? layoutOf(undo).bytes : 0);
