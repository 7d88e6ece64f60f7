import fc from 'fast-check';
import { Grain, GpuActorsError } from 'gpu-actors';
import { expect, test } from 'vitest';
import { copy } from '../../src/grains/copy.js';
import { decode, encode } from '../../src/grains/encoding.js';
import { codeOf, host, loneTest } from './support.js';

class Echo extends Grain {
  static id = 'Echo';
  state = { kept: undefined };
  async echo(value) {
    return value;
  }
  async keep(value) {
    this.state.kept = value;
    await this.context.save();
  }
  async kept() {
    return this.state.kept;
  }
  async reload() {
    this.context.deactivate();
  }
  async fail(error) {
    throw error ?? Object.assign(new (class Mine extends RangeError {})('no'), { code: 'MINE', socket: new WeakMap() });
  }
  async leak() {
    return () => {};
  }
  async who() {
    return [this.context.key, this.context.request];
  }
  async ask(other = this.state.kept) {
    return other.who();
  }
}

const stored = (value) => decode(encode(value, 'It'), 'It', undefined);

test('a copy, and a value read back from its encoding, equal the original', () => {
  const all = { withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true };
  const check = (value) => {
    expect(copy(value, 'It')).toEqual(value);
    expect(stored(value)).toEqual(value);
  };
  fc.assert(fc.property(fc.anything({ ...all, withUnicodeString: true }), check), { seed: 1, numRuns: 300 });
});

test.each([
  ['copied', (value) => copy(value, 'It')],
  ['stored', stored],
])('awkward values are %s faithfully', (_, pass) => {
  const shared = { n: -0 };
  const value = { a: shared, b: shared, text: '\ud800', pattern: /a/giu, bytes: Buffer.from('hi'), no: undefined };
  Object.assign(value, {
    self: value,
    part: new Float64Array(1000).subarray(1, 3),
    view: new DataView(new ArrayBuffer(2)),
  });
  const result = pass(value);
  expect(result).toStrictEqual(value);
  expect([result.a === result.b, result.self === result, result.a === shared]).toEqual([true, true, false]);
  expect(result.part.buffer.byteLength).toBe(16);

  const hostile = pass(JSON.parse('{ "__proto__": { "admin": true } }'));
  expect([hostile.admin, Object.keys(hostile)]).toEqual([undefined, ['__proto__']]);

  const cause = Object.assign(new TypeError('inner'), { code: 'INNER' });
  const original = new GpuActorsError('HANDLER_THREW', 'outer', { cause, reason: 'why' });
  const error = pass(original);
  expect([error instanceof GpuActorsError, error.cause instanceof TypeError]).toEqual([true, true]);
  const { stack, name } = original;
  expect(error).toMatchObject({ code: 'HANDLER_THREW', reason: 'why', stack, name, cause: { code: 'INNER' } });
});

test('the first format stays readable, and a newer or broken one is refused', () => {
  const record = Buffer.from(
    'Af8PQQJvIgFuTgAAAAAAAPg/IgNiaWdaIAAAAAAAAAAAQAAAAAAAAAAiAmF0RAAAAAAAABRAIgNtYXA7IgFrQgQBAAIAVlcABAA6AiIFYnl0ZXNCAmhpVkIAAgB7BUEBQQJeByIGYnVmZmVyJAACJAABJAAC',
    'base64',
  );
  expect(decode(record, 'It', undefined)).toEqual({
    n: 1.5,
    big: 2n ** 70n,
    at: new Date(5),
    map: new Map([['k', Uint16Array.of(1, 2)]]),
    bytes: Buffer.from('hi'),
  });
  expect(() => decode(Uint8Array.of(2), 'It', undefined)).toThrow(
    expect.objectContaining({ code: 'STORAGE_INCOMPATIBLE' }),
  );
  expect(() => decode(record.subarray(0, 20), 'It', undefined)).toThrow(
    expect.objectContaining({ code: 'STORAGE_DAMAGED' }),
  );
});

test('arguments are copied as the call is made, and results as it ends', async () => {
  const grain = (await host([Echo])).silo.get(Echo, 1);
  const values = { xs: Float32Array.of(1) };
  const call = grain.keep(values);
  values.xs[0] = 2;
  await call;
  (await grain.kept()).xs[0] = 3;
  expect(await grain.kept()).toEqual({ xs: Float32Array.of(1) });
});

test('what could not be sent is refused', async () => {
  const grain = (await host([Echo])).silo.get(Echo, 1);
  for (const value of [() => {}, Symbol(), { at: new URL('a:b') }, [Promise.resolve()], new (class Point {})()])
    expect(await codeOf(grain.echo(value))).toBe('INVALID_ARGUMENT');
  expect(await codeOf(grain.leak())).toBe('INVALID_ARGUMENT');
  expect(await codeOf(grain.echo(Array.from({ length: 1e5 }).reduce((inner) => [inner], [])))).toBe('LIMIT_EXCEEDED');
});

test('an error keeps its standard class, code and cause, and loses what cannot be sent', async () => {
  const grain = (await host([Echo])).silo.get(Echo, 1);
  const error = await grain.fail().catch((thrown) => thrown);
  expect([error instanceof RangeError, error.message, { ...error }]).toEqual([true, 'no', { code: 'MINE' }]);
  await expect(grain.fail(new Error('a', { cause: { why: 1 } }))).rejects.toMatchObject({ cause: { why: 1 } });
  await expect(grain.fail('text')).rejects.toBe('text');
});

test("a reference can be passed, returned and saved, and its calls are its new holder's", async () => {
  const { silo } = await host([Echo]);
  const other = silo.get(Echo, 'other', { request: { owner: 'host' } });
  const asker = silo.get(Echo, 'asker', { request: { user: 'u' } });
  expect(await asker.ask(other)).toEqual(['other', { user: 'u' }]);
  expect(await (await asker.echo({ other })).other.who()).toEqual(['other', {}]);
  await asker.keep(other);
  await asker.reload();
  expect(await asker.ask()).toEqual(['other', { user: 'u' }]);
});

loneTest('In a cluster, a method that borrows gets copies.')(
  'a method that borrows shares arrays with its caller, and nothing else',
  async () => {
    class Lender extends Grain {
      static id = 'Lender';
      static options = { borrows: ['lend'] };
      async lend(value) {
        return value;
      }
      async copy(value) {
        return value;
      }
    }
    const lender = (await host([Lender])).silo.get(Lender, 0);
    const value = { rows: [{ n: 1 }], inner: { column: Float32Array.of(1) } };
    const shared = ({ rows, inner }) => [
      rows === value.rows,
      inner.column === value.inner.column,
      inner === value.inner,
    ];
    expect(shared(await lender.lend(value))).toEqual([true, true, false]);
    expect(shared(await lender.copy(value))).toEqual([false, false, false]);
  },
);
