import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { RecordMap } from '../../src/engine/store/record-map.js';
import { Spill } from '../../src/engine/store/spill.js';
import { temporaryFolder } from '../support/folder.js';

// Records of 9000 words fill a page after a few dozen, and 3000 keys outgrow the first buckets.
test.each([
  { recordWords: 1, keyStart: 0, keyWords: 1, keys: 3000 },
  { recordWords: 6, keyStart: 2, keyWords: 3, keys: 1500 },
  { recordWords: 9000, keyStart: 1, keyWords: 2, keys: 150 },
  { recordWords: 40_000, keyStart: 1, keyWords: 2, keys: 90, spills: true },
])('a RecordMap holds what a Map does, with %o', ({ recordWords, keyStart, keyWords, keys, spills }) => {
  const blank = () => ({ records: new Uint32Array(2 * recordWords), extras: new Uint32Array(4) });
  const wordsOf = (key) => Uint32Array.from({ length: keyWords }, (_, i) => (i === keyWords - 1 ? key : 7));
  const steps = fc.array(fc.tuple(fc.nat(keys), fc.nat(2)), { minLength: 3 * keys, maxLength: 3 * keys });

  for (const history of fc.sample(fc.noBias(steps), { seed: 1, numRuns: 4 })) {
    const spill = spills ? new Spill(join(temporaryFolder(), 'spill')) : undefined;
    onTestFinished(() => spill?.close());
    const [map, model, page] = [new RecordMap(recordWords, keyStart, keyWords, spill), new Map(), blank()];
    // Now and then the disk is full.
    const write = spill?.write.bind(spill);
    let writes = 0;
    if (spill) spill.write = (...args) => ++writes % 7 !== 0 && write(...args);
    const take = (key) => {
      const stamp = model.get(key);
      expect(map.take(wordsOf(key), 0, page, 0)).toBe(model.delete(key));
      if (stamp === undefined) return;
      expect([page.records[keyStart + keyWords - 1], page.extras[0], page.extras[1]]).toEqual([key, stamp, key]);
      if (recordWords > keyWords) expect(page.records[recordWords - 1]).toBe(stamp);
    };

    history.forEach(([key, choice], stamp) => {
      expect(map.has(wordsOf(key), 0)).toBe(model.has(key));
      if (choice === 0) return take(key);
      if (model.has(key)) return;
      page.records.fill(stamp, recordWords).set(wordsOf(key), recordWords + keyStart);
      page.extras.set([stamp, key], 2);
      map.add(page, 1);
      model.set(key, stamp);
      spill?.trim(0);
    });
    if (spill) expect(writes).toBeGreaterThan(20);

    const listed = [...map.pages()].flatMap((words) =>
      Array.from({ length: words.length / recordWords }, (_, i) => words[i * recordWords + keyStart + keyWords - 1]),
    );
    expect(listed.sort()).toEqual([...model.keys()].sort());
    listed.forEach(take);
    expect([map.count, ...map.pages()]).toEqual([0]);
  }
});
