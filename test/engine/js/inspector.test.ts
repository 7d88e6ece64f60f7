// What the `js` device is for: V8's debugger and its coverage see the handlers.
import { Session } from 'node:inspector';
import { actor, list, u32 } from 'gpu-actors';
import { expect, onTestFinished, test } from 'vitest';
import { Inspector } from '../../../src/compiler/source/inspector.js';
import { expectRejection, upTo } from '../../actors/fixtures.js';
import { start } from '../../support/silo.js';

const Tally = actor('Tally', {
  key: u32,
  state: { seen: list(u32) },
  timers: ['later'],
  messages: { note: { args: { id: u32, copies: u32 }, returns: u32 } },
  events: { noted: { id: u32 } },
});

const handlersOf = () => ({
  note({ key, state, send, emit, timers }, { id, copies }) {
    let size = state.seen.length;
    for (let i = 0; i < 100; i++) size = state.seen.push(id);
    for (let i = 0; i < copies; i++) {
      emit.noted({ id });
      send(Tally, key + 1 + i).note({ id: id + 1 + i, copies: 0 }, { onError: { note: { id: 9e6, copies: 0 } } });
    }
    if (id === 13) throw new Error('unlucky');
    if (id === 14) state.seen[size + 1] = 0;
    if (id === 15) timers.later.set(5);
    if (id === 4e9) return 0;
    return size;
  },
  later({ key, send }) {
    send(Tally, key).note({ id: 16, copies: 0 });
  },
});

function connect() {
  const session = new Session();
  session.connect();
  onTestFinished(() => session.disconnect());
  function post(method, params?) {
    let answer;
    session.post(method, params, (error, result) => (answer = { error, result }));
    if (answer.error) throw answer.error;
    return answer.result;
  }
  return { session, post };
}

const locationOf = (fn) => Inspector.with((inspector) => inspector.internalProperty(fn, '[[FunctionLocation]]').value);

/** Sets a breakpoint on a function's first line, at which `onPause` can evaluate expressions in its frame. */
function breakIn(fn, onPause) {
  const { session, post } = connect();
  const { scriptId, lineNumber } = locationOf(fn);
  post('Debugger.enable');
  post('Debugger.setBreakpoint', { location: { scriptId, lineNumber: lineNumber + 1 } });
  session.on('Debugger.paused', ({ params: { callFrames } }) => {
    const { callFrameId } = callFrames[0];
    onPause((expression) => post('Debugger.evaluateOnCallFrame', { callFrameId, expression }).result.value);
  });
}

// It is first, since a failure turns on the debugger only if none before has.
test('coverage counts each turn once, though the outboxes, the key table and the heap fill, and sees branches', async () => {
  const { post } = connect();
  post('Profiler.enable');
  post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
  onTestFinished(() => post('Profiler.stopPreciseCoverage'));
  // V8 counts branches only in functions that it compiles from now on.
  const source = `(${handlersOf})()`;
  const handlers = new Function('Tally', `return ${source}`)(Tally);
  const silo = await start({ actors: [Tally.implement(handlers)], device: 'js' });
  const events = silo.events(Tally, 'noted');
  await silo.get(Tally, 0).note({ id: 100, copies: 3000 });
  await silo.many(Tally, [5000, 6000]).note({ id: 100, copies: 900 });
  // Finding a failure's line takes the debugger, which must leave the counts of branches alone.
  await expectRejection(silo.get(Tally, 0).note({ id: 13, copies: 0 }), 'HANDLER_THREW');
  expect((await events[Symbol.asyncIterator]().next()).value.keys.length).toBeGreaterThanOrEqual(3000);

  const { scriptId } = locationOf(handlers.note);
  const { functions } = post('Profiler.takePreciseCoverage').result.find((script) => script.scriptId === scriptId);
  const rangesOf = (name) => functions.find(({ functionName }) => functionName === name).ranges;
  const [whole, ...branches] = rangesOf('note');
  expect([whole.count, rangesOf('later')[0].count]).toEqual([4 + 3000 + 2 * 900, 0]);
  const first = whole.startOffset;
  const missed = branches
    .filter(({ count }) => count === 0)
    .map(({ startOffset, endOffset }) => String(handlers.note).slice(startOffset - first, endOffset - first));
  expect(missed).toEqual([/^state\.seen\[size/, /^timers/, /^return 0/].map((text) => expect.stringMatching(text)));
});

test('a breakpoint is hit once for each turn, in order, also for those that fail', async () => {
  const handlers = handlersOf();
  const silo = await start({ actors: [Tally.implement(handlers)], device: 'js', clock: 'manual' });
  const hits = [];
  breakIn(handlers.note, (evaluate) => hits.push(evaluate('`${key} ${id} ${state.seen.length}`')));
  const note = (key, id, copies = 0) => silo.get(Tally, key).note({ id, copies });

  await Promise.allSettled([note(1, 10), note(1, 13), note(1, 14), note(2, 15)]);
  await silo.many(Tally, [1, 3]).note({ id: [11, 12], copies: [0, 1] });
  await silo.advance(5);
  expect(hits).toEqual([
    '1 10 0',
    '1 13 100',
    '1 14 100',
    '2 15 0',
    '1 11 100',
    '3 12 0',
    '4 13 0',
    '3 9000000 100',
    '2 16 100',
  ]);
});

test('what is changed at a breakpoint is what commits', async () => {
  const handlers = handlersOf();
  const silo = await start({ actors: [Tally.implement(handlers)], device: 'js' });
  breakIn(handlers.note, (evaluate) => evaluate('state.seen.push(77)'));
  expect(await silo.get(Tally, 1).note({ id: 5, copies: 0 })).toBe(101);
  expect([...(await silo.peek(Tally, 1)).seen]).toEqual([77, ...upTo(100, () => 5)]);
});
