// How handlers may use timers and answers, and what they are told if they do it otherwise.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { actor, array, bool, f32, f64, struct, text, u32, u8 } from 'gpu-actors';
import { ReferenceSilo } from '../engine/reference/engine.js';
import { ManualClock } from '../grains/support.js';
import { briefly, drain, outcomeOf, start } from '../support/silo.js';
import { expectRejection, upTo } from './fixtures.js';

const FILE = fileURLToPath(import.meta.url);
const LINES = readFileSync(FILE, 'utf8').split('\n');

/** Expects a compile error whose first place is on a line of this file that has `source` in it. */
async function expectErrorAt(call, pattern, source) {
  const { message } = await expectRejection(call, 'COMPILE_ERROR', pattern);
  const [, file, line] = /\((\S+):(\d+):\d+\)/.exec(message) ?? expect.unreachable(`It names no place: ${message}`);
  expect([file, LINES[line - 1]]).toEqual([FILE, expect.stringContaining(source)]);
  expect(message).not.toMatch(/\/engine\//);
}

describe('a compile error points at the line of', () => {
  const Bank = actor('Bank', {
    key: u32,
    state: { n: u32 },
    timers: ['idle'],
    messages: {
      act: {},
      look: { readonly: true },
      ask: { returns: f64 },
      plain: {},
      paid: { args: { amount: u8, reply: f64 } },
      narrow: { args: { reply: f32 } },
      brief: { args: { code: text(8) } },
    },
  });
  const nothing = () => {};
  const others = { act: nothing, look: nothing, ask: () => 1, plain: nothing, paid: nothing, narrow: nothing };
  const open = (handlers) =>
    start({ actors: [Bank.implement({ ...others, brief: nothing, idle: nothing, ...handlers })], device: 'cpu' });

  /** The error has to be on a line with the handler's first call or assignment. */
  function refuses(name, pattern, handler, message = 'act') {
    const source = /[.\w]+(\(| = |\+\+)/.exec(String(handler).split('=>')[1])[0];
    test(name, () => expectErrorAt(open({ [message]: handler }), pattern, source.split('.').at(-1)));
  }
  const ask = (turn) => turn.send(Bank, 1).ask;

  refuses('a reply of another type', /Bank.narrow takes `reply` as f32, but Bank.ask returns f64/, (turn) =>
    ask(turn)({}, { onReply: { narrow: {} } }),
  );
  refuses('a reply from a message that has none', /Bank.plain returns nothing/, ({ send }) =>
    send(Bank, 1).plain({}, { onReply: { narrow: {} } }),
  );
  refuses('too short a code', /too short.*text\(20\)/s, (turn) => ask(turn)({}, { onError: { brief: {} } }));
  refuses('an answer with no message', /onReply must name one.*names none/, (turn) => ask(turn)({}, { onReply: {} }));
  refuses('an answer with two', /names 'act' and 'plain'/, (turn) =>
    ask(turn)({}, { onError: { act: {}, plain: {} } }),
  );
  refuses('an unknown answer', /names 'payed'.*one of: act, /s, (turn) => ask(turn)({}, { onReply: { payed: {} } }));
  refuses('a timer as an answer', /names 'idle'/, (turn) => ask(turn)({}, { onReply: { idle: {} } }));
  refuses('a name as an answer', /Write it as \{ name:/, (turn) => ask(turn)({}, { onReply: 'plain' }));
  refuses('a function as an answer', /Write it as \{ name:/, (turn) => ask(turn)({}, { onReply: nothing }));
  refuses('an answer that lacks an argument', /amount/, (turn) => ask(turn)({}, { onReply: { paid: {} } }));
  refuses('an argument of another type', /bigint/, (turn) => ask(turn)({}, { onReply: { paid: { amount: 1n } } }));
  refuses('a misspelt option', /no option 'onerror'/, (turn) => ask(turn)({}, { onerror: { plain: {} } }));
  refuses('options in the place of arguments', /second/, (turn) => ask(turn)({ onError: { plain: {} } }));
  refuses('a name in the place of options', /onReply/, (turn) => ask(turn)({}, 'plain'));
  refuses('a function in the place of options', /onReply/, (turn) => ask(turn)({}, nothing));

  refuses('set in a readonly message', /readonly message/, ({ timers }) => timers.idle.set(1), 'look');
  refuses('clear in a readonly message', /readonly message/, ({ timers }) => timers.idle.clear(), 'look');
  refuses('an assignment to atMs', /cannot be assigned to.*set\(\)/s, ({ timers }) => void (timers.idle.atMs = 5));
  refuses('an increment of atMs', /cannot be assigned to.*set\(\)/s, ({ timers }) => timers.idle.atMs++);
  refuses('an assignment to a timer', /cannot be assigned to.*set\(\)/s, ({ timers }) => void (timers.idle = 5));
  refuses('a bigint as a time', /needs a number.*bigint/, ({ timers }) => timers.idle.set(5n));
  refuses('no time', /needs a number.*undefined/, ({ timers }) => timers.idle.set());
  refuses('an unknown timer', /idel/, ({ timers }) => timers.idel.set(1));

  test('set in a query', async () => {
    const silo = await open();
    const counting = silo.count(Bank, ({ timers }) => timers.idle.set(1));
    await expectErrorAt(counting, /a query cannot set or clear/, 'const counting');
    await expectRejection(silo.advance(1), 'UNSUPPORTED', /real one.*clock: 'manual'/);
  });
});

describe('ordinary ways to write it do what they do in Node', () => {
  const NAMES = ['first', 'second', 'third'];
  const Point = struct({ x: f32, tags: array(u8, 2) });
  const Alarm = actor('Alarm', {
    key: u32,
    state: { log: f64, point: Point, code: text(24) },
    timers: NAMES,
    ttlMs: 99.5,
    messages: {
      set: { args: { way: u8, atMs: f64 }, returns: array(f64, 3) },
      ask: { args: { way: u8, fails: bool } },
      work: { args: { fails: bool }, returns: Point },
      due: { readonly: true, returns: f64 },
      took: { args: { reply: Point, extra: array(u8, 2) } },
      lost: { args: { code: text(24) } },
      noted: {},
      graded: { args: { code: u8 } },
    },
  });

  const soonest = (timer, atMs) => timer.set(Math.min(timer.atMs, atMs));
  const note = (state, value) => void (state.log = (state.log * 7 + value) % 2 ** 40);
  const FIXED = { onReply: { noted: {} }, onError: { lost: {} } };
  const handlers = {
    set(turn, { way, atMs }) {
      const { timers } = turn;
      const { first, second: { set, clear } = first, ...rest } = timers;
      const { atMs: before } = first;
      if (way === 0) {
        set(atMs);
        first.set(atMs + 1);
        note(turn.state, Number(before === first.atMs));
      }
      if (way === 1) clear();
      if (way === 2) soonest(rest.third, atMs);
      if (way === 3) for (const name of NAMES) timers[name].set(atMs++);
      if (way === 4) for (let i = 0; i < NAMES.length; i++) timers[NAMES[i]].set(atMs - i);
      if (way === 5) (atMs > 20 ? first : rest.third).set(atMs);
      if (way === 6) for (const timer of [first, rest.third]) timer.clear();
      if (way === 7) [atMs, atMs + 2].forEach(first.set);
      if (way === 8) timers[NAMES[atMs % 3]]?.set(atMs);
      if (way === 9) first.set(atMs > 20 ? atMs : undefined);
      if (way === 10) note(turn.state, { ...first }.atMs === first.atMs ? 1 : 2);
      return NAMES.map((name) => timers[name].atMs);
    },
    ask({ key, state, send }, { way, fails }) {
      const { work } = send(Alarm, key + 1);
      const took = { extra: state.point.tags };
      if (way === 0) work({ fails }, key % 2 ? {} : { onReply: { took } });
      if (way === 1) work(key % 2 ? { fails } : { fails: true }, FIXED);
      if (way === 2) work({ fails }, key % 2 ? FIXED : undefined);
      if (way === 3) work({ fails }, { onReply: key % 2 ? { took } : { noted: {} }, onError: undefined });
      if (way === 4) work({ fails }, { ...FIXED, onError: key % 2 === 1 && { graded: { code: 4 } } });
      if (way === 5) [{ fails }, { fails: !fails }].forEach(work);
      if (way === 6) work({ fails }, { onError: { graded: { code: 255 + (key % 2) } } });
      if (way === 7) send(Alarm, 99).due(undefined, key % 2 === 1 && { onReply: { noted: {} } });
      // An answer has its arguments as they were at the send.
      state.point.tags[0]++;
    },
    work({ state }, { fails }) {
      state.point.x += 0.1;
      if (fails) throw new Error('refused');
      return state.point;
    },
    due: ({ timers }) => timers.third.atMs,
    took({ state }, { reply, extra }) {
      note(state, extra[0] + 1);
      state.point = { x: reply.x, tags: [...reply.tags] };
    },
    lost: ({ state }, { code }) => void (state.code = code),
    noted: ({ state }) => note(state, 2),
    graded: ({ state }, { code }) => note(state, code),
    first: ({ state, timers }, { atMs }) => note(state, timers.first.atMs === Infinity ? atMs : 0),
    // prettier-ignore
    second: new Function('return(e,{atMs:t})=>{let{timers:{third:r},state:n,now:o}=e;n.log+=t,r.atMs<1/0||r.set(o+3e0)}')(),
    third: ({ state, now }) => note(state, now),
  };
  const init = ({ key, timers, now }) => void (key % 3 === 0 && timers.third.set(now + 4));

  test('and the reference engine', async () => {
    const silo = await start({ actors: [Alarm.implement(handlers, { init })], device: 'cpu', clock: 'manual' });
    const reference = new ReferenceSilo().add(Alarm, handlers, { init });
    const deadLetters = drain(silo.deadLetters());
    async function expectCall(key, message, args) {
      const outcome = await outcomeOf(silo.get(Alarm, key)[message](args));
      expect(outcome, `${message} ${args?.way} to ${key}`).toEqual(reference.call(Alarm, key, message, args));
    }
    async function expectStateAt(toMs) {
      await silo.advance(toMs);
      reference.advance(toMs);
      expect(await silo.scan(Alarm)).toEqual(reference.scan(Alarm));
    }

    await expectCall(30, 'due');
    for (const i of upTo(44)) {
      await expectCall(i % 4, 'set', { way: i % 11, atMs: i % 2 ? 5 + i : 19 });
      await expectCall(i >> 4, 'ask', { way: i % 8, fails: i % 16 >= 8 });
      await expectStateAt(i);
    }
    const toNaN = silo.get(Alarm, 1).set({ way: 2, atMs: NaN });
    await expectRejection(toNaN, 'VALUE_OUT_OF_RANGE', /^Alarm.set failed at `timer.set\(.*NaN/);
    for (const toMs of upTo(12, (i) => 140 + i)) await expectStateAt(toMs);
    await silo.stop();
    expect((await deadLetters).map((letter) => ({ ...letter, error: briefly(letter.error) }))).toEqual(
      reference.deadLetters,
    );
  });
});

test('an expiry falls due even in the batch at which a chain of timers is cut', async () => {
  const Beat = actor('Beat', { key: u32, state: {}, timers: ['beat'], ttlMs: 4, messages: { begin: {} } });
  const beats = Beat.implement({
    begin: ({ key, timers, now }) => timers.beat.set(key === 0 ? now + 1 : Infinity),
    beat: ({ timers }, { atMs }) => timers.beat.set(atMs + 1),
  });
  const Lease = actor('Lease', { key: u32, state: {}, ttlMs: 4, messages: { begin: {} } });
  const actors = [beats, Lease.implement({ begin() {} })];
  const clock = new ManualClock();
  const silo = await start({ actors, device: 'cpu', limits: { rounds: 2 } }, { clock });
  const deadLetters = drain(silo.deadLetters());
  await Promise.all([0, 1].map((key) => silo.get(Beat, key).begin()));
  await silo.get(Lease, 0).begin();
  const cutMs = clock.nowMs + 4;
  clock.nowMs += 100;
  expect([(await silo.scan(Beat)).keys, await silo.count(Lease)]).toEqual([Uint32Array.of(0), 0]);
  await silo.stop();
  expect(await deadLetters).toMatchObject([{ key: 0, args: { atMs: cutMs }, error: { code: 'LIMIT_EXCEEDED' } }]);
});
