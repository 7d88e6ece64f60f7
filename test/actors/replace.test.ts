import { actor, f64, u32 } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { DEVICES, localTest } from '../support/devices.js';
import { start, TINY } from '../support/silo.js';
import { Counter, counterHandlers, counters, expectRejection, upTo } from './fixtures.js';

const contract = () => ({
  key: u32,
  state: { total: f64 },
  messages: { step: { returns: f64 } },
  events: { stepped: { total: f64 } },
});
const Meter = actor('Meter', contract());
const stepping = (by, Type = Meter) => Type.implement({ step: ({ state }) => (state.total += by) });

describe.each(DEVICES)('replace on %s', (device) => {
  test('keeps state, and runs each call in flight once, with the handlers of its place in the order', async () => {
    const silo = await start({ actors: [stepping(1), counters], device }, TINY);
    const [meter, counter] = [silo.get(Meter, 1), silo.get(Counter, 1)];
    const [calls, expected] = [[], []];
    let total = 0;
    for (const by of [1, 1000, 1_000_000]) {
      if (by > 1) calls.push(silo.replace(stepping(by)).then(() => []));
      calls.push(...upTo(20, () => meter.step()));
      calls.push(
        silo
          .many(Meter, new Uint32Array(150).fill(1))
          .step()
          .then(({ values }) => [...values]),
      );
      calls.push(meter.step());
      expected.push(...upTo(171, () => (total += by)));
    }
    calls.push(silo.replace(Counter.implement({ ...counterHandlers, read: () => -1 })).then(() => []));
    calls.push(meter.step(), counter.read());
    expect((await Promise.all(calls)).flat()).toEqual([...expected, total + 1_000_000, -1]);
  });

  test('takes an equal contract, and changes nothing for another or for a compile error', async () => {
    const silo = await start({ actors: [stepping(1)], device });
    const Other = actor('Meter', { ...contract(), state: { total: u32 } });
    await expectRejection(silo.replace(stepping(5, Other)), 'UNKNOWN_ACTOR', 'another contract');
    await expectRejection(silo.replace(counters), 'UNKNOWN_ACTOR', 'does not host');
    await expectRejection(silo.replace(Meter), 'INVALID_ARGUMENT');
    await expectRejection(silo.replace(Meter.implement({ step: () => new Map().size })), 'COMPILE_ERROR');
    expect(await silo.get(Meter, 1).step()).toBe(1);

    const Reloaded = actor('Meter', contract());
    await silo.replace(stepping(10, Reloaded));
    expect([await silo.get(Meter, 1).step(), await silo.get(Reloaded, 1).step()]).toEqual([11, 21]);
  });

  localTest('new handlers may be the first to draw, send and emit, for cold actors too', async () => {
    const lively = Meter.implement({
      step({ key, state, random, send, emit }) {
        send(Counter, key % 2).add({ amount: 1 });
        emit.stepped({ total: ++state.total });
        return random();
      },
    });
    const keys = Uint32Array.from(upTo(120));
    const silo = await start({ actors: [stepping(1), counters], device, limits: { deviceBytes: 2400 } }, TINY);
    const fresh = await start({ actors: [lively, counters], device: 'cpu' });
    const events = silo.events(Meter, 'stepped')[Symbol.asyncIterator]();
    await silo.many(Meter, keys).step();
    await silo.replace(lively);

    const play = (on) => Promise.all([on.many(Meter, keys).step(), on.get(Meter, 3).step(), on.scan(Counter)]);
    expect(await play(silo)).toEqual(await play(fresh));
    const totals = [];
    while (totals.length < 121) totals.push(...(await events.next()).value.values.total);
    expect(totals).toEqual([...upTo(120, () => 2), 3]);
  });

  test('does not read again what another type captured', async () => {
    let scale = 1;
    const [settings, list, typed] = [{ inner: { offset: 10 } }, [100, 200], Float64Array.of(1000, 2000)];
    const add = (_, { amount }) =>
      scale + settings.inner.offset + list[amount] + list.length + typed[amount] + typed[0];
    const silo = await start({ actors: [stepping(1), Counter.implement({ ...counterHandlers, add })], device });
    scale = settings.inner.offset = list[1] = 0;
    list.push(1);
    typed.fill(0);
    await silo.replace(stepping(2));
    expect(await silo.get(Counter, 1).add({ amount: 1 })).toBe(3213);
    expect((await silo.many(Counter, Uint32Array.of(1)).add({ amount: 1 })).values[0]).toBe(3213);
  });

  localTest('leaves no memory or program behind', async () => {
    const silo = await start({ actors: [stepping(1)], device });
    const load = silo.backend.load.bind(silo.backend);
    const releases = [];
    vi.spyOn(silo.backend, 'load').mockImplementation((kernel) => {
      const program = load(kernel);
      releases.push(vi.spyOn(program, 'release'));
      return program;
    });
    const held = new Set();
    for (let by = 0; by < 4; by++) {
      await silo.replace(Meter.implement({ step: ({ key, send }) => (key && send(Meter, 0).step(), by) }));
      await silo.many(Meter, Uint32Array.of(1, 2)).step();
      expect(await silo.get(Meter, 1).step()).toBe(by);
      held.add(`${silo.backend.allocatedBytes} ${releases.filter(({ mock }) => mock.calls.length === 0).length}`);
    }
    expect([...held]).toHaveLength(1);
  });
});
