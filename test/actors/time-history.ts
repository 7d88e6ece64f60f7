// Seeded histories for the programs of time-programs.ts, and how a silo is held to the reference engine over one.
import fc from 'fast-check';
import { expect } from 'vitest';
import { ReferenceSilo } from '../engine/reference/engine.js';
import { columnOf } from '../engine/reference/values.js';
import { briefly, bulkOutcomeOf, drain, outcomeOf, start } from '../support/silo.js';
import { expectLines, upTo } from './fixtures.js';
import { KEYS, mix, SETS } from './time-programs.js';

const BOTH = SETS.ring | SETS.echo;
const ODD_DELAYS = [NaN, Infinity, -Infinity, 1e300, -1e15, -0.5, 2 ** 33, 2 ** 34 + 0.5];

const upToAny = (most) => fc.noBias(fc.nat(most));
const often = (usual, weight, rare) => fc.oneof({ arbitrary: usual, weight }, { arbitrary: rare, weight: 1 });
const pokeArgs = fc.record({
  sets: upToAny(BOTH),
  afterMs: often(
    upToAny(120).map((halves) => halves / 2 - 5),
    9,
    fc.constantFrom(...ODD_DELAYS),
  ),
  hops: upToAny(4),
  spins: often(fc.constant(0), 5, upToAny(9)),
});

/** A step is `{ calls }`, `{ member, rows }`, `{ member }` for a scan, or `{ byMs }` to advance. */
function randomSteps(program, rows, seed, count) {
  const [member, index] = [fc.noBias(fc.constantFrom(...program)), fc.oneof(fc.nat(4), upToAny(KEYS - 1))];
  const call = fc.record({
    member,
    index,
    message: often(fc.constant('poke'), 5, fc.constant('look')),
    args: pokeArgs,
  });
  const step = fc.oneof(
    fc.record({ calls: fc.array(call, { minLength: 1, maxLength: 12 }) }),
    fc.record({ member, rows: fc.array(fc.record({ index, args: pokeArgs }), { maxLength: rows / 4, size: 'max' }) }),
    fc.record({ byMs: often(upToAny(25), 4, upToAny(200)).map((byMs) => byMs - 1.5) }),
  );
  return fc.sample(fc.noBias(step), { seed, numRuns: count });
}

/** Steps that take the engine down each of its paths, with up to `rows` actors of a type, and then `count` random ones. */
export function historyOf(program, { seed, rows, count }) {
  const [quiet, loud] = [true, false].map((isQuiet) => program.filter((member) => member.isQuiet === isQuiet));
  const poke = (members, count, argsOf) =>
    members.map((member) => ({
      member,
      rows: upTo(count, (index) => ({ index, args: { sets: BOTH, hops: 0, spins: 0, ...argsOf(index) } })),
    }));
  const scattered = (index, spanMs) => 1 + (mix(mix(seed, index), 0) % spanMs);
  const scans = program.map((member) => ({ member }));
  return [
    // Timers that are put off leave bounds in the index that are too early.
    ...poke(program, rows, (index) => ({ afterMs: scattered(index, 100) })),
    ...poke(program, rows, (index) => ({ afterMs: 110, spins: Number(index === 7) })),
    { byMs: 105 },
    // They all fall in one millisecond, in which some send, and change each other.
    ...poke(program, rows / 4, () => ({ afterMs: 5, hops: 3 })),
    { byMs: 40 },
    ...scans,
    // The quiet type has timers in every millisecond, and now and then another type's timer sends to it.
    ...poke(quiet, rows, (index) => ({ afterMs: scattered(index, 90), sets: 1 + (index % 3), hops: index % 3 })),
    ...poke(loud, 3, (index) => ({ afterMs: 40 + 20 * index, hops: 3 })),
    { byMs: 100 },
    // Chains of every length, set off by calls, by a timer, and side by side.
    ...upTo(4, (index) => ({
      calls: [{ member: loud[0], index, message: 'poke', args: { sets: 1, afterMs: 0, hops: 0, spins: 2 + index } }],
    })),
    ...poke(loud, 10, (index) => ({ afterMs: 1 + (index % 7), sets: SETS.ring, spins: index })),
    { byMs: 8 },
    ...poke(loud, rows / 8, (index) => ({ afterMs: -(index % 2), sets: SETS.ring, spins: 6 })),
    // Answers in large rounds.
    ...poke(loud, rows / 4, () => ({ afterMs: 0, sets: 0, hops: 4 })),
    ...randomSteps(program, rows, seed, count),
    ...scans,
    { byMs: 2 ** 35 },
    ...scans,
  ];
}

const poked = ({ member: { type, keyOf }, rows }) => [
  columnOf(
    type.contract.key,
    rows.map(({ index }) => keyOf(index)),
  ),
  columnOf(
    { kind: 'struct', fields: type.contract.messages.poke.args },
    rows.map(({ args }) => args),
  ),
];
const called = ({ member: { type, keyOf }, index, message, args }) => ({
  type,
  key: keyOf(index),
  message,
  args: message === 'poke' ? args : undefined,
});

const letterLine = ({ actor, key, message, args, from, error }) =>
  `${actor} ${key} ${message} ${Object.entries(args)} ${from?.actor} ${from?.key} ${Object.values(briefly(error))}`;
const feedsOf = (program) => program.flatMap(({ type }) => ['fired', 'answered'].map((name) => ({ type, name })));

/** What the reference engine makes of a history. It takes each `advance` in one step. */
export function expectedOf(program, history, { seed, limits }) {
  const reference = new ReferenceSilo({ seed, limits });
  for (const { type, handlers, init } of program) reference.add(type, handlers, { init });
  const outcomes = history.map((step) => {
    if (step.calls) return reference.batch(step.calls.map(called));
    if (!step.member) return reference.advance(reference.now + step.byMs);
    if (!step.rows) return reference.scan(step.member.type);
    const [keys, args] = poked(step);
    return reference.many(step.member.type, keys, 'poke', args);
  });
  const events = feedsOf(program).map(({ type, name }) =>
    reference.events
      .filter((event) => event.type === type && event.name === name)
      .map(({ key, args }) => [key, ...Object.values(args)].join(' ')),
  );
  return { outcomes, events, deadLetters: reference.deadLetters.map(letterLine) };
}

/** Ways to get from one time to another, as the times that are passed to `advance` on the way. */
export const STEPPINGS = {
  'in one step': () => [],
  'a millisecond at a time': (fromMs, toMs) => upTo(Math.min(300, toMs - fromMs), (i) => fromMs + i),
  'to and fro': (fromMs, toMs) => upTo(6, (i) => fromMs + ((toMs - fromMs) * (mix(mix(fromMs, i), 0) % 100)) / 100),
};

/** Makes a history's calls, none awaited before the next is made, and expects what `expectedOf` gave. */
export async function expectHistory(program, history, expected, { sizes, stepping = 'in one step', ...options }) {
  const actors = program.map(({ type, handlers, init }) => type.implement(handlers, { init }));
  const silo = await start({ actors, clock: 'manual', ...options }, sizes);
  const feeds = feedsOf(program).map(({ type, name }) => drain(silo.events(type, name)));
  const deadLetters = drain(silo.deadLetters());
  const patient = { timeoutMs: Infinity };
  let nowMs = 0;

  function take(step) {
    if (step.calls) {
      const calls = step.calls.map(called);
      return Promise.all(
        calls.map((call) => outcomeOf(silo.get(call.type, call.key, patient)[call.message](call.args))),
      );
    }
    if (step.rows) {
      const [keys, args] = poked(step);
      return bulkOutcomeOf(silo.many(step.member.type, keys, patient).poke(args));
    }
    if (step.member) return silo.scan(step.member.type, undefined, patient);
    const [fromMs, toMs] = [nowMs, nowMs + step.byMs];
    nowMs = Math.max(fromMs, Math.floor(toMs));
    const stops = [...STEPPINGS[stepping](fromMs, nowMs), toMs];
    return Promise.all(stops.map((atMs) => silo.advance(atMs, patient))).then(() => {});
  }

  const outcomes = [];
  for (const step of history) {
    outcomes.push(take(step));
    // Ends the batch.
    await undefined;
  }
  for (const [i, outcome] of (await Promise.all(outcomes)).entries())
    expect(outcome, `step ${i}`).toEqual(expected.outcomes[i]);
  await silo.stop();
  for (const [i, { type, name }] of feedsOf(program).entries()) {
    const lines = (await feeds[i]).flatMap(({ keys, values }) =>
      Array.from(keys, (key, row) => [key, ...Object.values(values).map((column) => column[row])].join(' ')),
    );
    expectLines(lines, expected.events[i], `${type.name}.${name}`);
  }
  expectLines((await deadLetters).map(letterLine), expected.deadLetters, 'dead letter');
}
