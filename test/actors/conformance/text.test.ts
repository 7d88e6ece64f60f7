import fc from 'fast-check';
import { actor, array, bool, f64, struct, text, u32, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { ReferenceSilo } from '../../engine/reference/engine.js';
import { ENGINE_DEVICES } from '../../support/devices.js';
import { briefly, outcomeOf, start, TINY } from '../../support/silo.js';

const Profile = actor('Profile', {
  key: u32,
  state: { name: text(6), visits: u8, about: struct({ note: text(41) }), tags: array(text(3), 2) },
  messages: {
    rename: { args: { name: text(9) }, returns: text(6) },
    tag: { args: { tags: array(text(3), 2), by: struct({ name: text(9), rank: u8 }) }, returns: array(text(3), 2) },
    view: { readonly: true, returns: struct({ name: text(6), note: text(41), tagged: bool }) },
  },
});
const handlers = {
  rename({ state }, { name }) {
    const before = state.name;
    state.about.note = name;
    state.name = name;
    if (name === 'root') throw new Error('reserved');
    state.visits++;
    return before;
  },
  tag({ state }, { tags, by }) {
    by.name ||= 'nobody';
    state.about = { note: by.name };
    state.tags.set(tags);
    state.tags[by.rank] = state.name;
    return state.tags;
  },
  view: ({ state }) => ({ name: state.name, note: state.about.note, tagged: state.tags.includes('é') }),
};
const init = ({ state }) => void (state.about.note = 'A profile that nobody has written in yet');
const profiles = Profile.implement(handlers, { init });

const failure = (message) => ({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(message) });

describe.each(ENGINE_DEVICES)('text on %s', (device) => {
  test('every reply is the reference engine’s, and a failed turn leaves no text behind', async () => {
    const silo = await start({ actors: [profiles], device }, TINY);
    const reference = new ReferenceSilo().add(Profile, handlers, { init });
    const name = fc.constantFrom('', '\0', 'al', 'root', 'zoë', 'sixsix', 'seventy', '😀😀');
    const tag = fc.constantFrom('', 'a', 'é', 'abc');
    const row = fc.record({ key: fc.nat(12), name, tags: fc.tuple(tag, tag), rank: fc.nat(2) });
    const batch = fc.tuple(fc.constantFrom('rename', 'tag', 'view'), fc.array(row, { minLength: 2, maxLength: 30 }));

    for (const [message, rows] of fc.sample(batch, { seed: 1, numRuns: 24 })) {
      const column = (field) => rows.flatMap((each) => each[field]);
      const keys = Uint32Array.from(column('key'));
      const by = { name: column('name'), rank: Uint8Array.from(column('rank')) };
      const columns = { name: by.name, tags: column('tags'), by };
      const { errors, ...rest } = await silo.many(Profile, keys)[message](columns);
      expect({ ...rest, errors: errors.map(({ index, error }) => ({ index, ...briefly(error) })) }).toEqual(
        reference.many(Profile, keys, message, columns),
      );
      const [{ key, name, tags, rank }] = rows;
      const args = { name, tags, by: { name, rank } };
      expect(await outcomeOf(silo.get(Profile, key)[message](args))).toEqual(
        reference.call(Profile, key, message, args),
      );
    }
  });

  test('in a bulk call, a string or an array of the right length serves every row', async () => {
    const silo = await start({ actors: [profiles], device });
    const three = silo.many(Profile, Uint32Array.of(1, 2, 3));
    await three.rename({ name: 'abc' });
    const { values } = await three.tag({ tags: ['x', 'y'], by: { name: '', rank: 0 } });
    expect(values).toEqual(['abc', 'y', 'abc', 'y', 'abc', 'y']);
    const none = await silo.many(Profile, new Uint32Array(0)).tag({ tags: [], by: { name: '', rank: 0 } });
    expect(none.values).toEqual([]);
  });

  test('replies go into an array of strings or a device array, which can be an argument', async () => {
    const silo = await start({ actors: [profiles], device });
    const two = silo.many(Profile, Uint32Array.of(1, 2));
    using names = await silo.device.allocate(text(9), 2);
    using replies = await silo.device.allocate(text(6), 2);
    await names.write(['zoë', 'al']);
    await two.rename({ name: names });
    await two.rename({ name: ['a', 'b'] }, { into: replies });
    expect(await replies.read()).toEqual(['zoë', 'al']);

    const into = new Array(2);
    expect((await two.rename({ name: ['c', 'root'] }, { into })).values).toBe(into);
    expect(into).toEqual(['a', '']);
  });

  test('bad text is refused before any row runs', async () => {
    const silo = await start({ actors: [profiles], device });
    const two = silo.many(Profile, Uint32Array.of(1, 2));
    await expect(two.rename({ name: ['ok', 'much too long'] })).rejects.toMatchObject(failure('args.name[1]'));
    await expect(two.rename({ name: ['ok'] })).rejects.toMatchObject(failure('has 1 rows'));
    await expect(two.rename({ name: 'ok' }, { into: Object.freeze(['', '']) })).rejects.toMatchObject(
      failure('frozen'),
    );
    await expect(silo.get(Profile, 1).rename({ name: '\ud800' })).rejects.toMatchObject(failure('lone surrogate'));
    expect(() => silo.column(text(4), 2)).toThrow(expect.objectContaining(failure('a plain array of strings')));
    expect((await two.view()).values.name).toEqual(['', '']);
  });

  test('a failed turn is undone in a state that has text and no arrays', async () => {
    const Label = actor('Label', {
      key: u32,
      state: { value: text(4) },
      messages: { swap: { args: { value: text(4) }, returns: text(2) } },
    });
    const swap = ({ state }, { value }) => ([state.value, value] = [value, state.value])[1];
    const silo = await start({ actors: [Label.implement({ swap })], device });
    const label = silo.many(Label, Uint32Array.of(1, 1, 1));
    const { errors } = await label.swap({ value: ['long', 'a', 'b'] });
    expect(errors.map(({ index }) => index)).toEqual([1, 2]);
  });

  test.each([3, 8, 21, 256])('text(%i) is a key', async (maxBytes) => {
    const Card = actor('Card', {
      key: text(maxBytes),
      state: { uses: u32 },
      messages: { use: { returns: struct({ key: text(maxBytes), uses: u32, luck: f64 }) } },
    });
    const handlers = { use: ({ key, state, random }) => ({ key, uses: ++state.uses, luck: random() }) };
    const silo = await start({ actors: [Card.implement(handlers)], device, seed: 5 }, TINY);
    const reference = new ReferenceSilo({ seed: 5 }).add(Card, handlers);
    const full = (end) => end.padStart(maxBytes, 'x');
    const edges = ['', '\0', '\0\0', 'é', full('a'), full('b')];
    const keys = [...edges, ...Array.from({ length: 200 }, (_, i) => String(i % 150)), ...edges];

    expect(await silo.many(Card, keys).use()).toMatchObject(reference.many(Card, keys, 'use'));
    for (const key of [...edges, 'new']) {
      expect(await outcomeOf(silo.get(Card, key).use())).toEqual(reference.call(Card, key, 'use'));
    }
    await expect(silo.get(Card, full('é')).use()).rejects.toMatchObject(failure('the key'));
    await expect(silo.many(Card, 'abc').use()).rejects.toMatchObject(failure('an array of strings'));
  });
});
