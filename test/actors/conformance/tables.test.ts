import { actor, array, f32, f64, struct, text, u32, u8 } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { GpuActorsError } from '../../../src/base/errors.js';
import { DEVICES, localTest } from '../../support/devices.js';
import { outcomeOf, start } from '../../support/silo.js';
import { expectRejection } from '../fixtures.js';

const Item = struct({ name: text(6), sizes: array(u8, 2), price: f64 });
const Shop = actor('Shop', {
  key: u32,
  state: {},
  tables: { rates: array(f32), fixed: array(u32, 2), items: array(Item), towns: array(text(5)) },
  messages: {
    digest: { returns: array(f64, 3) },
    item: { args: { at: u32 }, returns: Item },
    town: { args: { at: u32 }, returns: text(5) },
  },
});
const shops = Shop.implement({
  digest: ({ tables: { rates, fixed } }) => [rates.length, rates.reduce((digits, x) => 10 * digits + x, 0), fixed[1]],
  item: ({ tables }, { at }) => tables.items[at],
  town: ({ tables }, { at }) => tables.towns[at],
});
const digestOf = async (silo) => [...(await silo.get(Shop, 1).digest())];

describe.each(DEVICES)('tables on %s', (device) => {
  test('start empty or as zeros, and change in order with calls', async () => {
    const silo = await start({ actors: [shops], device });
    const inBulk = async () => [...(await silo.many(Shop, Uint32Array.of(2)).digest()).values];
    const seen = await Promise.all([
      digestOf(silo),
      silo.setTables(Shop, { rates: Float32Array.of(1, 2, 3), fixed: Uint32Array.of(4, 5) }),
      digestOf(silo),
      silo.patchTable(Shop, 'rates', [1, 2, 0, 2], Float32Array.of(6, 7, 8, 9)),
      inBulk(),
      silo.patchTable(Shop, 'rates', [], new Float32Array(0)),
      digestOf(silo),
      silo.setTables(Shop, { rates: new Float32Array(0) }),
      inBulk(),
    ]);
    expect(seen.filter(Boolean)).toEqual([
      [0, 0, 0],
      [3, 123, 5],
      [3, 869, 5],
      [3, 869, 5],
      [0, 0, 5],
    ]);
  });

  test('hold structs and text, from the host or the device', async () => {
    const silo = await start({ actors: [shops], device });
    const shop = silo.get(Shop, 1);
    const items = { name: ['zoë', 'sixsix'], sizes: Uint8Array.of(1, 2, 3, 4), price: Float64Array.of(0.5, 7) };
    using placed = await silo.device.allocate(Item, 2);
    void placed.write(items);
    await silo.setTables(Shop, { items: placed, towns: ['Oslo', '', 'Paris'] });
    expect(await shop.item({ at: 1 })).toEqual({ name: 'sixsix', sizes: Uint8Array.of(3, 4), price: 7 });

    await silo.patchTable(Shop, 'items', Uint32Array.of(1, 0), placed);
    await placed.write({ ...items, name: ['a', 'b'] });
    await silo.patchTable(Shop, 'towns', [2], ['Å']);
    expect(await shop.item({ at: 1 })).toEqual({ name: 'zoë', sizes: Uint8Array.of(1, 2), price: 0.5 });
    expect((await silo.many(Shop, new Uint32Array(3)).town({ at: Uint32Array.of(0, 1, 2) })).values).toEqual([
      'Oslo',
      '',
      'Å',
    ]);
    expect(await outcomeOf(shop.town({ at: 3 }))).toEqual({ error: { code: 'INDEX_OUT_OF_RANGE' } });
  });

  localTest('stay as they were after bad input or a lack of memory', async () => {
    const silo = await start({ actors: [shops], device });
    await silo.setTables(Shop, { rates: Float32Array.of(1, 2) });
    const [rates, two] = [Float32Array.of(9), Float32Array.of(9, 9)];
    for (const [call, problem] of [
      [() => silo.setTables(Shop, null), 'object of columns'],
      [() => silo.setTables(Shop, { rates, toString: rates }), 'no table'],
      [() => silo.setTables(Shop, { rates, fixed: new Uint32Array(3) }), 'declared with 2'],
      [() => silo.setTables(Shop, { rates, towns: ['too long'] }), 'towns'],
      [() => silo.setTables(Shop, { rates: new Float64Array(1) }), 'Float32Array'],
      [() => silo.patchTable(Shop, 'rates', [0, 2], two), 'no row 2'],
      [() => silo.patchTable(Shop, 'rates', [0, 0.5], two), 'rows\\[1]'],
      [() => silo.patchTable(Shop, 'rates', [0], two), '2 values for 1 rows'],
      [() => silo.patchTable(Shop, 'rates', 0, rates), 'row numbers'],
    ])
      await expectRejection(call(), 'INVALID_ARGUMENT', problem);

    const { backend } = silo;
    const [held, allocate] = [backend.allocatedBytes, backend.allocate.bind(backend)];
    vi.spyOn(backend, 'allocate')
      .mockImplementationOnce(allocate)
      .mockImplementationOnce(() => {
        throw new GpuActorsError('OUT_OF_MEMORY', 'The device is full.');
      });
    await expectRejection(silo.setTables(Shop, { rates, fixed: Uint32Array.of(1, 1) }), 'OUT_OF_MEMORY');
    expect(backend.allocatedBytes).toBe(held);
    expect(await digestOf(silo)).toEqual([2, 12, 0]);

    await silo.setTables(Shop, { rates: two });
    expect(backend.allocatedBytes).toBe(held);
  });
});
