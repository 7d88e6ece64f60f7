import { expect, test } from 'vitest';
import { metronome } from '../../grains/metronome.js';
import { DEVICES, oneShardTest } from '../../support/devices.js';
import { start } from '../../support/silo.js';

// Grains run on the host, so one device of each port is enough.
const [device] = DEVICES;

oneShardTest("grains' timers and reminders follow a manual clock", async () => {
  const { Metronome, ticks } = metronome();
  const silo = await start({ actors: [Metronome], device, clock: 'manual' });
  await silo.advance(5);
  await silo.get(Metronome, 'a').remind('beat', { periodMs: 10 });
  await silo.get(Metronome, 'b').time({ delayMs: 14.5 });
  await silo.advance(34.9);
  await silo.advance(3);
  expect(ticks).toEqual(['a beat 15', 'b timer 20', 'a beat 25']);
  expect(await silo.get(Metronome, 'a').read()).toEqual({ now: 34, count: 2 });
});

test('a silo with only grains refuses to advance the real clock', async () => {
  const silo = await start({ actors: [metronome().Metronome], device });
  await expect(silo.advance(1)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
});
