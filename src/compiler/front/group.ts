import { layoutOf } from '../../schema/layout.js';
import { defineShape, isShape, type Shape } from '../../schema/shape.js';
import { constant } from '../ir/typed.js';
import { makeObject } from './cell.js';
import type { Context } from './context.js';
import { packedPlace } from './places.js';
import { toConstantCount } from './scalars.js';
import { native, UNDEFINED, type Place, type Value } from './values.js';

/** The most bytes of `perLane` values. On the CPU each thread holds this much for every lane of a group. */
const MAX_LANE_STATE_BYTES = 4096;

/** Builds the `Group` that a kernel's body is given. */
export function makeGroup(context: Context, groupSize: number): Value {
  const { ir } = context;
  /** Runs a method's body between phases. Errors point at the user's call, however the library wraps the method. */
  const method = <T>(name: string, build: () => T): T =>
    context.asCaller(() => {
      if (context.phaseStart === undefined) return build();
      context.error(
        `group.${name} is used inside a phase, where lanes may take different paths.`,
        'Move it out, to between the phases.',
      );
    });

  const each = native(([phase]) => {
    method('each', () => {});
    context.phase(() => {
      context.lane = ir.op('assume', [ir.op('lane'), constant(0), constant(groupSize - 1)]);
      context.call(phase, [context.lane]);
    });
    return UNDEFINED;
  });

  const shared = native(([element, count]) =>
    method('shared', () => {
      const length = toConstantCount(context, count, 'The length of a shared array');
      const shape = defineShape({ kind: 'array', of: sizedType(context, element), length });
      const start = context.reserve('shared', layoutOf(shape).bytes);
      return { ...packedPlace(shape, 'shared', start, { hidesBits: true }), createdAt: ir.tick() };
    }),
  );

  const perLane = native(([type]) =>
    method('perLane', (): Place => {
      const of = sizedType(context, type);
      const { bytes } = layoutOf(of);
      if (context.usedBytes.local + bytes > MAX_LANE_STATE_BYTES) {
        context.error(
          `The values of each lane need ${context.usedBytes.local + bytes} bytes, and the limit is ${MAX_LANE_STATE_BYTES}.`,
          'Give each lane less, or keep the data in an array that is passed to the kernel.',
        );
      }
      const createdAt = ir.tick();
      const own = packedPlace(of, 'local', context.reserve('local', bytes), { array: { createdAt, persistent: true } });
      context.laneStateBytes = Math.max(context.laneStateBytes, context.usedBytes.local);
      const shape = defineShape({ kind: 'array', of, length: groupSize });
      return { ...own, shape, length: constant(groupSize), createdAt, perLane: true };
    }),
  );
  return makeObject(context, Object.entries({ index: ir.op('group'), count: ir.op('groups'), each, shared, perLane }));
}

function sizedType(context: Context, type: Value): Shape {
  const shape = type.is === 'host' ? type.value : undefined;
  if (isShape(shape) && (shape.kind !== 'array' || shape.length !== undefined)) return shape;
  context.error('This needs a type of fixed size.', 'Pass one such as f32, array(f32, 16) or struct({ x: f32 }).');
}
