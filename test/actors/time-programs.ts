// Seeded random programs with timers and answers. A handler is a fixed start, and then statements that were drawn.
import fc from 'fast-check';
import { actor, array, dense, f64, i16, i32, i64, i8, text, u16, u32, u64, u8 } from 'gpu-actors';
import { mapValues } from '../engine/reference/values.js';
import { upTo } from './fixtures.js';

/** How many keys each type has. */
export const KEYS = 256;

export const mix = (digest, value) => (Math.imul(digest ^ (digest >>> 15), 0x2c1b3c6d) + (value | 0) + 1) >>> 0;

const NAMES = Array.from({ length: KEYS }, (_, i) => ['', 'é', 'sensor-', '\u{1f600}', '\uffff'][i % 5] + (i || ''));
const FEW_NAMES = NAMES.slice(0, 3);
const wide = (i) => (BigInt(i % 16) << 60n) | (BigInt(i >> 4) * 0x1000_0001n);

/** Each has a type, and gives the key of a number. Keys are not in the order of their numbers, and use all their bits. */
export const KEY_KINDS = [
  { key: dense(KEYS), keyOf: (i) => (i * 37) % KEYS },
  { key: i64, keyOf: (i) => BigInt.asIntN(64, wide(i)) },
  { key: text(11), keyOf: (i) => NAMES[i], keyOnDevice: (i) => FEW_NAMES[i % 3] },
  { key: i8, keyOf: (i) => ((i * 37) << 24) >> 24 },
  { key: u32, keyOf: (i) => Math.imul(i, 0x9e3779b1) >>> 0 },
  { key: u64, keyOf: wide },
  { key: i32, keyOf: (i) => Math.imul(i, 0x9e3779b1) },
  { key: u8, keyOf: (i) => (i * 37) % KEYS },
  { key: i16, keyOf: (i) => ((i * 7919) << 16) >> 16 },
  { key: u16, keyOf: (i) => (i * 7919) & 0xffff },
];

/** What `poke` sets: a bit for each timer. */
export const SETS = { ring: 1, echo: 2 };

/** An array this long makes a type outgrow its first table. */
const LONG_ARRAY = 70;

function contractOf(key, ttlMs, length, isQuiet) {
  return {
    key,
    state: { digest: u32, hops: u8, spins: u8, ...(length > 0 && { recent: array(u32, length) }) },
    // They are not in alphabetical order, since timers fire as listed.
    timers: ['ring', 'echo'],
    ...(ttlMs && { ttlMs }),
    messages: {
      /** `hops` bounds all that a turn can cause, and `spins` is how often `ring` sets itself for a time already reached. */
      poke: { args: { sets: u8, afterMs: f64, hops: u8, spins: u8 }, returns: u16 },
      look: { readonly: true, returns: u16 },
      ...(!isQuiet && { done: { args: { hops: u8, reply: u16 } }, failed: { args: { hops: u8, code: text(20) } } }),
    },
    events: { fired: { digest: u32, atMs: f64, now: f64 }, answered: { digest: u32, code: text(20) } },
  };
}

// A statement takes a turn, a throw of the dice, and the hops that are left for what it causes.

const setTimer =
  (name, fromMs, spanMs) =>
  ({ timers, now }, dice) =>
    timers[name].set(now + fromMs + (dice % (2 * spanMs)) / 2);
const moveTimer =
  (name, byMs) =>
  ({ timers }) =>
    timers[name].set(timers[name].atMs + byMs);
const clearTimer =
  (name) =>
  ({ timers }) =>
    timers[name].clear();
const setToNaN = ({ timers }, dice) => timers.echo.set(dice % 2 ? NaN : Infinity);
const leave = ({ remove }) => remove();
const draw = ({ state, random }) => void (state.digest = mix(state.digest, 1000 * random()));
const refuse = () => {
  throw new Error('unlucky');
};
const overrun = ({ state: { recent } }, dice) => void (recent[dice % 4 ? 1 : recent.length] = dice);

const ANSWERS = {
  none: () => undefined,
  both: (hops) => ({ onReply: { done: { hops } }, onError: { failed: { hops } } }),
  reply: (hops) => ({ onReply: { done: { hops } } }),
  error: (hops) => ({ onError: { failed: { hops } } }),
  // The arguments that the library has nothing for are zeros.
  swapped: (hops) => ({ onReply: { failed: { hops } }, onError: { done: { hops } } }),
};

const poking =
  ({ type, keyOf, keyOnDevice = keyOf }, reach, answers) =>
  ({ send }, dice, hops) => {
    const args = { sets: dice % 4, afterMs: ((dice >>> 2) % 32) - 3, hops, spins: 0 };
    send(type, keyOnDevice((dice >>> 7) % reach)).poke(args, answers(hops));
  };
const looking =
  ({ type, keyOf, keyOnDevice = keyOf }) =>
  ({ send }, dice, hops) =>
    send(type, keyOnDevice(dice % KEYS)).look({}, ANSWERS.reply(hops));

/** Joins statements, each of which is given with the odds that it runs. */
const blockOf = (statements) =>
  statements.reduce(
    (before, [odds, statement], position) =>
      (turn, dice, hops) => {
        before(turn, dice, hops);
        const thrown = mix(mix(dice, position), 0) >>> 8;
        if (thrown % odds === 0) statement(turn, thrown >>> 4, hops);
      },
    () => {},
  );

/** Makes the digest depend on all that a turn can see, and on the order of turns. */
function digest({ state, timers, now }, value) {
  state.digest = mix(state.digest, value + (now | 0) * 5 + (timers.ring.atMs | 0) * 3 + (timers.echo.atMs | 0));
  if (state.recent) state.recent[0] = state.digest = (state.digest ^ state.recent[1]) >>> 0;
  return state.digest;
}

function handlersOf({ poke, ring, echo, failed }, isQuiet) {
  const timerHandler =
    (block, spins) =>
    (turn, { atMs }) => {
      const { state, timers, now, emit } = turn;
      emit.fired({ digest: digest(turn, atMs), atMs, now });
      if (spins && state.spins > 0) timers.ring.set(now - (--state.spins % 3));
      else if (state.hops > 0) block(turn, state.digest, --state.hops);
    };
  const forAnswers = {
    done(turn, { hops, reply }) {
      turn.emit.answered({ digest: digest(turn, reply + hops), code: '' });
      if (reply % 16 === 1) refuse();
    },
    failed(turn, { hops, code }) {
      turn.emit.answered({ digest: digest(turn, hops), code });
      if (hops > 0) failed(turn, turn.state.digest, hops - 1);
    },
  };
  return {
    poke(turn, { sets, afterMs, hops, spins }) {
      const { state, timers, now } = turn;
      const dice = digest(turn, sets);
      Object.assign(state, { hops, spins });
      if (sets & SETS.ring) timers.ring.set(now + afterMs);
      if (sets & SETS.echo) timers.echo.set(now + afterMs);
      if (hops === 0) return dice >>> 16;
      poke(turn, dice, --state.hops);
      // Some of these do not fit, which matters only if the reply is wanted.
      return dice % 72_000;
    },
    look: ({ state, timers }) => mix(state.digest, timers.echo.atMs) >>> 16,
    ...(!isQuiet && forAnswers),
    ring: timerHandler(ring, !isQuiet),
    echo: timerHandler(echo, false),
  };
}

function init({ key, state, timers, now }) {
  state.digest = typeof key === 'string' ? 1 : mix(0, Number(key));
  if (state.digest % 16 === 0) timers.echo.set(now + 130);
}

/** One type asks for both answers, the timers of one neither send nor set timers, and any third asks for one answer. */
const ROLES = ['asking', 'quiet', 'third'];

/**
 * Two or three types, each as `{ type, keyOf, isQuiet, handlers, init }`. Consecutive seeds go through every kind of key,
 * and every order of the roles.
 */
export function randomProgram(seed, typeCount) {
  const dice = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 200 });
  const below = (count) => dice.pop() % count;
  const oneOf = (values) => values[below(values.length)];

  const members = upTo(typeCount, (position) => {
    const { key, ...kind } = KEY_KINDS[(typeCount * seed + position) % KEY_KINDS.length];
    const role = ROLES[(seed + position) % typeCount];
    const ttlMs = role === ROLES[seed % 4] ? undefined : 150 + below(100);
    const [length, isQuiet] = [[0, LONG_ARRAY, 3][position], role === 'quiet'];
    return {
      ...kind,
      role,
      length,
      isQuiet,
      type: actor(`Type${9 - position}`, contractOf(key, ttlMs, length, isQuiet)),
    };
  });
  const tellQuiet = poking(
    members.find(({ isQuiet }) => isQuiet),
    KEYS,
    ANSWERS.none,
  );

  return members.map(({ type, keyOf, role, length, isQuiet }) => {
    const name = () => oneOf(['ring', 'echo']);
    const quiet = () =>
      oneOf([
        [3, clearTimer(name())],
        [5, leave],
        [2, draw],
      ]);
    const loud = () =>
      oneOf([
        [2, setTimer(name(), -2, 5)],
        [2, setTimer(name(), 1, 60)],
        [2, moveTimer(name(), oneOf([-7, 0.5, 20]))],
        [9, setToNaN],
      ]);
    const failing = () => (length > 0 && below(2) ? [3, overrun] : [9, refuse]);
    const answers = role === 'asking' ? ANSWERS.both : oneOf([ANSWERS.reply, ANSWERS.error, ANSWERS.swapped]);
    const ask = poking(oneOf(members), oneOf([5, KEYS]), answers);
    const blocks = isQuiet
      ? { poke: [loud(), failing()], ring: [[5, leave], failing()], echo: [[2, clearTimer('ring')], quiet()] }
      : {
          poke: [[1, ask], role === 'third' ? [3, looking(oneOf(members))] : loud(), quiet(), failing()],
          ring: [[1, tellQuiet], loud(), quiet(), failing()],
          echo: [[2, setTimer('ring', -1, 3)], [2, ask], quiet()],
          failed: [role === 'asking' ? [1, ask] : loud()],
        };
    return { type, keyOf, isQuiet, handlers: handlersOf(mapValues(blocks, blockOf), isQuiet), init };
  });
}
