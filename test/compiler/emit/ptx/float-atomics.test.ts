import { f32, f64, FloatAtomics } from 'gpu-actors';
import { expect, test } from 'vitest';
import { pointerTo, Routine } from '../../../../src/device/routine.js';
import { compile, start } from './kernels.js';

const LANES = 1024;
/** Room for a few tries. A lane that retried until it got its turn would need hundreds. */
const STEPS_PER_LANE = 100;

test.each([
  ['add', 'f32', 'f32', 1, LANES],
  ['add', 'f32', 'f32', 0, 0],
  ['add', 'f32', 'f64', 1 + 2 ** -40, LANES],
  ['add', 'f64', 'f64', 1, LANES],
  ['max', 'f32', 'f32', -1, 0],
])('many lanes that %s one %s with the %s %d take time in proportion', (name, element, operand, value, result) => {
  const [types, columns] = [
    { f32, f64 },
    { f32: Float32Array, f64: Float64Array },
  ];
  const update = FloatAtomics[name];
  const { machine } = new Routine({
    parameters: { total: pointerTo(types[element]), value: pointerTo(types[operand]) },
    groupSize: LANES,
    body: (group, { total, value }) => group.each(() => update(total, 0, value[0])),
  });
  const total = new columns[element](1);
  const launch = start(compile(machine), [total, columns[operand].of(value)], { alwaysYields: true });
  expect(launch.step(LANES * STEPS_PER_LANE)).toBe(true);
  expect(total[0]).toBe(result);
});
