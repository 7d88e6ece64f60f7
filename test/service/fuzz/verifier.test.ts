import { actor, array, f32, groupKernel, kernel, openDevice, struct, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { toPortable } from '../../../src/compiler/source/portable/export.js';
import { definitionOf } from '../../../src/device/kernel.js';
import { outlinePlan } from '../../../src/engine/plan.js';
import { analysePlan } from '../../../src/engine/analysis.js';
import { behaviourOf } from '../../../src/schema/actor.js';
import { portableActor } from '../../../src/service/client/portable-actor.js';
import { verifyImplementation, verifyKernel } from '../../../src/service/tenant/verify.js';
import { sized } from '../../support/sizes.js';
import { copyOf, mutator, outcomeOf } from './mutate.js';

const PARAMS = { xs: array(u32), at: struct({ n: u32 }) };
const [table, settings, { min }] = [Uint32Array.of(3, 1, 2), { steps: [1, 2], scale: 2 }, Math];
const pick = (i) => table[i % 3] * settings.scale + settings.steps[i & 1];

const KERNELS = [
  kernel(PARAMS, (i, { xs, at }) => (xs[i + at.n] = min(pick(i), 9))),
  kernel(PARAMS, (i, { xs }) => {
    for (let k = 0; k < 4; k++) Atomics.add(xs, xs[k] + i, 1);
  }),
  groupKernel(
    PARAMS,
    (group, { xs }) => {
      const tile = group.shared(u32, 4);
      group.each((lane) => (tile[lane] = xs[lane]));
    },
    { groupSize: 4 },
  ),
].map((made) => {
  const { code, captures, groupSize } = definitionOf(made).origin;
  return structuredClone({ params: PARAMS, body: toPortable([code.fn], captures), options: { groupSize } });
});

const Cell = actor('Cell', {
  key: u32,
  state: { xs: array(f32, 3) },
  messages: { put: { args: { at: u32 }, returns: f32 } },
  events: { hit: { at: u32 } },
});
const cells = Cell.implement({
  put({ state, send, emit }, { at }) {
    send(Cell, at).put({ at: pick(at) });
    emit.hit({ at });
    return state.xs[at]++;
  },
});
const planOf = (implementation) => analysePlan(outlinePlan([behaviourOf(implementation)])).plan;
const ACTOR = ((plan) => structuredClone(portableActor(plan, plan.types[0], behaviourOf(cells))))(planOf(cells));

const OUT_OF_REACH = ['eval', 'Function', 'compileTime', 'pointerTo', 'Object.getPrototypeOf', 'Reflect.get'];
const PLANTED = {
  values: [
    { unchecked: true },
    { native: { ptx: '', entry: 'f' } },
    ...OUT_OF_REACH.map((name) => ({ kind: 'builtin', name })),
  ],
  words: [
    ...'()[]{};,.-*',
    '1e9',
    '-1',
    '4',
    '>>> 0',
    'process.pid',
    '.constructor',
    'this',
    'while (1);',
    'import("")',
  ],
};

/** Written from the rules, and not from the verifier. */
function mustBeRefused(sent) {
  const { nodes } = sent.body ?? sent.code ?? {};
  const isOutOfReach = (node) => node?.kind === 'builtin' && OUT_OF_REACH.includes(node.name);
  return (
    Boolean(sent.options?.unchecked || sent.unchecked) ||
    sent.native !== undefined ||
    !Array.isArray(nodes) ||
    nodes.some(isOutOfReach)
  );
}

const RUNS = sized(12_000, 100_000);

test(`of ${RUNS} mutated programs none crashes it, and those that it accepts stay inside their arrays`, async () => {
  const mutate = mutator(1, PLANTED);
  const [accepted, counts] = [new Map(), { forbidden: 0, actors: 0 }];
  const seen = new Set();
  for (let run = 0; run < RUNS; run++) {
    const isActor = run % 10 === 0;
    let sent = mutate.tree(copyOf(isActor ? ACTOR : mutate.pick(KERNELS)));
    while (mutate.below(4) > 0) sent = mutate.tree(sent);
    const verify = () => (isActor ? planOf(verifyImplementation(sent)) : verifyKernel(sent, false));
    const { value, code } = outcomeOf(verify, sent);
    seen.add(code);
    if (mustBeRefused(sent)) counts.forbidden++;
    if (!value) continue;
    if (mustBeRefused(sent)) expect.fail(`Run ${run} was accepted.`);
    if (isActor) counts.actors++;
    else accepted.set(definitionOf(value).routine().machine, value);
  }
  expect(counts.forbidden).toBeGreaterThan(RUNS / 20);
  expect(Math.min(counts.actors, accepted.size)).toBeGreaterThan(20);
  expect([...seen]).toEqual(expect.arrayContaining(['FORBIDDEN', 'COMPILE_ERROR', 'INVALID_SCHEMA']));

  await using device = await openDevice('cpu');
  const arrays = await Promise.all(Array.from({ length: 9 }, () => device.allocate(u32, 16)));
  const [xs] = arrays.splice(4, 1);
  for (const made of accepted.values()) {
    const { name } =
      (await device.run(made, 64, { xs, at: { n: 0 } }, { timeoutMs: 20 }).catch((error) => error)) ?? {};
    expect(name ?? 'GpuActorsError').toBe('GpuActorsError');
  }
  for (const neighbour of arrays) expect(await neighbour.read()).toEqual(new Uint32Array(16));
});
