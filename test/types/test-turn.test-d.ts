import { actor, array, f32, struct, testTurn, u32, u64, type Turn } from 'gpu-actors';
import { expectTypeOf, vi } from 'vitest';

const Meter = actor('Meter', {
  key: u64,
  state: { n: u32, peaks: array(struct({ at: u32, value: f32 }), 2) },
  messages: { count: { returns: u32, readonly: true } },
  tables: { weights: array(f32) },
  events: { high: { value: f32 }, low: {} },
});
const { handlers } = Meter.implement({ count: ({ state }) => state.n });

const turn = testTurn(Meter);
expectTypeOf(turn).toEqualTypeOf<Turn<typeof Meter.contract>>();
expectTypeOf(handlers.count(turn)).toEqualTypeOf<number>();
testTurn(Meter, turn);
testTurn(Meter, { key: 1n, state: { peaks: [{ value: 1 }] }, tables: { weights: new Float32Array(2) } });
testTurn(Meter, { send: vi.fn(), emit: { high: vi.fn() }, remove: vi.fn(), random: () => 0.5 });

// @ts-expect-error a key of the wrong type
testTurn(Meter, { key: 1 });
// @ts-expect-error a misspelt field of the state
testTurn(Meter, { state: { m: 1 } });
