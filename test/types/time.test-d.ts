import { actor, array, f32, f64, startSilo, struct, testTurn, text, u32, u8 } from 'gpu-actors';
import type {
  Actor,
  Answers,
  Contract,
  Handlers,
  ReadonlyTimer,
  Silo,
  SiloOptions,
  Timer,
  Turn,
  Type,
} from 'gpu-actors';
import { expectTypeOf } from 'vitest';

const Point = struct({ x: f32, tags: array(u8, 2) });
const Bank = actor('Bank', {
  key: u32,
  state: { n: u32, tags: array(u8, 2) },
  timers: ['idle', 'close'],
  ttlMs: 1000,
  messages: {
    act: {},
    look: { readonly: true },
    ask: { args: { amount: u8 }, returns: f64 },
    locate: { returns: Point },
    paid: { args: { amount: u8, reply: f64 } },
    located: { args: { reply: Point, tags: array(u8, 2) } },
    narrow: { args: { reply: f32 } },
    refund: { args: { amount: u8, code: text(20) } },
    graded: { args: { code: u8 } },
  },
});
type C = typeof Bank.contract;

const soonest = (timer: Timer, atMs: number): void => timer.set(Math.min(timer.atMs, atMs));
const isSet = (timer: ReadonlyTimer): boolean => timer.atMs < Infinity;
const refunding = (amount: number): Answers<C> => ({ onError: { refund: { amount } } });
const FIXED = { onReply: { act: {} } };
const nothing = (): void => {};

const handlers: Handlers<C> = {
  act({ state, timers, now, send }) {
    expectTypeOf<keyof typeof timers>().toEqualTypeOf<'idle' | 'close'>();
    soonest(timers.idle, now);
    for (const name of Bank.contract.timers) timers[name].clear();
    for (const timer of Object.values(timers)) timer.clear();
    // @ts-expect-error no such timer
    timers.idel.set(1);
    // @ts-expect-error atMs cannot be assigned
    timers.idle.atMs = 1;
    // @ts-expect-error a bigint as a time
    timers.idle.set(1n);
    // @ts-expect-error no time
    timers.idle.set(undefined);

    const [{ ask, act, locate }, amount] = [send(Bank, 1), 1];
    ask({ amount }, { onReply: { paid: { amount } }, onError: { refund: { amount } } });
    ask({ amount }, state.n > 0 ? refunding(amount) : undefined);
    ask({ amount }, { onReply: state.n > 0 ? { paid: { amount } } : { act: {} }, onError: { graded: { code: 1 } } });
    act({}, FIXED);
    act(undefined, FIXED);
    locate({}, { onReply: { located: { tags: state.tags } } });
    // It gets an index in the place of answers.
    [{ amount }].forEach(ask);
    // @ts-expect-error a reply of another type
    ask({ amount }, { onReply: { narrow: {} } });
    // @ts-expect-error a reply of another shape
    locate({}, { onReply: { paid: { amount } } });
    // @ts-expect-error a reply from a message that has none
    act({}, { onReply: { paid: { amount } } });
    // @ts-expect-error an answer with no message
    act({}, { onReply: {} });
    // @ts-expect-error an answer with two
    act({}, { onError: { act: {}, look: {} } });
    // @ts-expect-error a timer as an answer
    act({}, { onError: { idle: { atMs: 1 } } });
    // @ts-expect-error an answer that lacks an argument
    act({}, { onError: { refund: {} } });
    // @ts-expect-error a code that is not text is not filled in
    act({}, { onError: { graded: {} } });
    // @ts-expect-error an argument of another type
    act({}, { onError: { refund: { amount: 1n } } });
    // @ts-expect-error a misspelt option
    act({}, { onerror: { act: {} } });
    // @ts-expect-error options in the place of arguments
    act({ onError: { act: {} } });
  },
  look({ timers }) {
    isSet(timers.idle);
    // @ts-expect-error a readonly message cannot set a timer
    timers.idle.set(1);
  },
  idle: (turn, timer) => void expectTypeOf(timer).toEqualTypeOf<{ atMs: number }>(),
  close: (turn: Turn<C>) => turn.remove(),
  ...{ ask: () => 1, locate: () => ({ x: 1, tags: [1, 2] }) },
  ...{ paid: nothing, located: nothing, narrow: nothing, refund: nothing, graded: nothing },
};
const banks = Bank.implement(handlers, { init: ({ timers, now }) => timers.idle.set(now + 1) });
banks.handlers.idle(testTurn(Bank, { timers: { idle: 5 } }), { atMs: 5 });
testTurn(Bank, testTurn(Bank));

const empty = { key: u32, state: {}, messages: {} };
// @ts-expect-error a timer with no handler
actor('A', { ...empty, timers: ['idle'] }).implement({});
// @ts-expect-error an async handler for a timer
actor('A', { ...empty, timers: ['idle'] }).implement({ async idle() {} });
// @ts-expect-error a name shared with a message
actor('A', { ...empty, timers: ['idle'], messages: { idle: {} } });
// @ts-expect-error a timer of a type that has none
actor('A', { ...empty, messages: { go: {} } }).implement({ go: ({ timers }) => timers.idle.clear() });
// @ts-expect-error no such timer
testTurn(Bank, { timers: { idel: 5 } });

// Generic code, and contracts held in variables.
export const expiring = <K extends Type, T extends Type>(key: K, value: T) => {
  const Cell = actor('Cell', {
    key,
    state: { value },
    timers: ['flush'],
    messages: { put: { args: { value } }, saved: {} },
  });
  return Cell.implement({
    put: ({ timers, now }) => timers.flush.set(now + 1),
    saved: nothing,
    flush: ({ send }) => send(Bank, 0).act({}, { onReply: { saved: {} } }),
  });
};
export const tell = <D extends Contract>({ send }: Turn<D>): void => send(Bank, 0).ask({ amount: 1 });
export const implement = <D extends Contract>(type: Actor<D>, given: Handlers<D>) => type.implement(given);
const Twin = actor('Twin', { key: u32, state: { n: u32 }, messages: { one: {}, two: { args: { n: u32 } } } });
export const Other = actor('Other', { key: u32, state: { n: u32 }, messages: { three: {} } });
const countOf = ({ state }: Turn<typeof Other.contract>): number => state.n;
// A helper for one type's turn serves another with the same state.
Twin.implement({ one: countOf, two: (turn) => countOf(turn) });
const held = { ...empty, timers: ['idle'], messages: { go: { args: { n: u32 }, returns: u32 } } };
actor('Held', held).implement({ go: (_, { n }) => n, idle: ({ timers }) => timers.idle.clear() });
const constant = { ...empty, timers: ['idle'] } as const;
actor('Constant', constant).implement({ idle: ({ timers }) => timers.idle.clear() });

const [manual, real] = [await startSilo({ actors: [banks], clock: 'manual' }), await startSilo({ actors: [banks] })];
declare const options: SiloOptions;
await manual.advance(1);
await (await startSilo(options)).advance(1);
// @ts-expect-error advance on the real clock
await real.advance(1);
expectTypeOf(real).toExtend<Silo>();
let either = real;
either = await startSilo(options);
await either.count(Bank, ({ timers }) => isSet(timers.idle));
// @ts-expect-error a query cannot set a timer
await real.count(Bank, ({ timers }) => (timers.idle.clear(), true));
// @ts-expect-error a timer is no message
await real.get(Bank, 1).idle({ atMs: 1 });
