import '../../src/base/disposal.js';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MAX_KEY_BYTES } from '../../src/storage/store.js';

const bytes = (...values) => Uint8Array.from(values);

function compareKeys(a, b) {
  for (let i = 0; i < Math.min(a.length, b.length); i++) {
    if (typeof a[i] !== typeof b[i]) return typeof a[i] === 'number' ? -1 : 1;
    if (a[i] === b[i]) continue;
    return typeof a[i] === 'number' ? Math.sign(a[i] - b[i]) : Buffer.compare(Buffer.from(a[i]), Buffer.from(b[i]));
  }
  return a.length - b.length;
}

/** The tests that every store passes. */
export const describeStore = (name, openStore) =>
  describe(`the ${name} store`, () => {
    async function open() {
      const store = await openStore();
      onTestFinished(() => store.close());
      return store;
    }

    test('behaves as a sorted map', async () => {
      const store = await open();
      const part = fc.constantFrom('', 'a', 'a\0', 'ab', 'é', '😀', -Infinity, -2.5, -1, 0, 1, 256, 2 ** 53);
      const key = fc.array(part, { minLength: 1, maxLength: 3 });
      const write = fc.record({ key, value: fc.option(fc.uint8Array(), { nil: undefined, freq: 3 }) });
      const step = fc.tuple(
        fc.array(write, { maxLength: 60, size: 'max' }),
        fc.array(part, { maxLength: 2 }),
        fc.record({ after: key, limit: fc.nat(20) }, { requiredKeys: [] }),
      );
      let model = [];
      for (const [writes, prefix, { after, limit }] of fc.sample(step, { seed: 1, numRuns: 120 })) {
        await store.commit(writes);
        for (const { key, value } of writes) {
          model = model.filter((entry) => compareKeys(entry.key, key) !== 0);
          if (value) model.push({ key, value });
        }
        model.sort((a, b) => compareKeys(a.key, b.key));
        const inRange = ({ key }) =>
          prefix.every((part, i) => key[i] === part) && (!after || compareKeys(key, after) > 0);
        expect(await store.range(prefix, { after, limit })).toEqual(model.filter(inRange).slice(0, limit));
        if (after) expect(await store.get(after)).toEqual(model.find(({ key }) => !compareKeys(key, after))?.value);
      }
      expect(model.length).toBeGreaterThan(512);
      await store.commit(model.map(({ key }) => ({ key })));
      expect(await store.range([])).toEqual([]);
    });

    test('applies commits in the order made, and waits for them when it closes', async () => {
      const store = await open();
      await Promise.all(Array.from({ length: 200 }, (_, i) => store.commit([{ key: ['k'], value: bytes(i) }])));
      expect(await store.get(['k'])).toEqual(bytes(199));
      let committed = false;
      void store.commit([{ key: ['k'] }]).then(() => (committed = true));
      await store.close();
      expect(committed).toBe(true);
      for (const use of [store.get(['k']), store.range([]), store.commit([])])
        await expect(use).rejects.toMatchObject({ code: 'STOPPED' });
    });

    test.each([0, 3, 1 << 20])('shares no memory with its caller, for %i bytes', async (length) => {
      const store = await open();
      const value = Buffer.alloc(length, 7);
      await store.commit([{ key: ['k'], value }]);
      value.fill(0);
      const [first, [second]] = [await store.get(['k']), await store.range([])];
      first.fill(1);
      expect(Buffer.alloc(length, 7).equals(second.value)).toBe(true);
      expect(Buffer.alloc(length, 7).equals(await store.get(['k']))).toBe(true);
      expect([first.byteOffset, second.value.byteOffset]).toEqual([0, 0]);
    });

    test.each([
      ['LIMIT_EXCEEDED', ['x'.repeat(MAX_KEY_BYTES + 1)]],
      ['LIMIT_EXCEEDED', Array(65).fill('')],
      ['INVALID_ARGUMENT', []],
      ['INVALID_ARGUMENT', [NaN]],
      ['INVALID_ARGUMENT', ['\ud800']],
    ])('refuses a whole commit with %s for a bad key, and no other', async (code, key) => {
      const store = await open();
      const longest = ['\0'.repeat(MAX_KEY_BYTES), ...Array(63).fill('')];
      const good = store.commit([{ key: longest, value: bytes(1) }]);
      await expect(store.commit([['k'], key].map((key) => ({ key, value: bytes(2) })))).rejects.toMatchObject({ code });
      await good;
      expect(await store.range([])).toEqual([{ key: longest, value: bytes(1) }]);
    });
  });
