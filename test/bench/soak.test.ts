import { beforeEach, describe, expect, test, vi } from 'vitest';
import { soak } from '../../bench/soak/soak.js';
import { Ring } from '../../src/engine/gpu/ring.js';
import { resetSimulator, simulator } from '../support/cuda/index.js';
import { NEEDS_SIMULATOR } from '../support/left-out.js';

/** Under this limit the first key table is small enough to be outgrown. */
const SMALL = { device: 'cuda', calls: 600, laps: 2, limits: { deviceBytes: 16_000 } };

describe('a soak on the simulated driver', NEEDS_SIMULATOR, () => {
  beforeEach(() => void resetSimulator());

  test('makes every call through the ring, grows the key table, and gives everything back', async () => {
    const nothing = simulator.live;
    const laps = [];
    const soaked = await soak({ ...SMALL, onLap: (calls) => laps.push(calls) });
    expect(soaked).toMatchObject({ calls: 600, laps: 2, ledgers: 300 });
    expect(laps).toEqual([300, 600]);
    expect(soaked.growths).toBeGreaterThan(0);
    expect(soaked.parks).toBeGreaterThanOrEqual(SMALL.laps);
    expect(simulator.live).toEqual(nothing);
  });

  test('notices one wrong bit in one reply from the ring', async () => {
    const { collect } = Ring.prototype;
    let replies = 0;
    using collecting = vi.spyOn(Ring.prototype, 'collect');
    collecting.mockImplementation(function (method, words, at) {
      const hasCome = collect.call(this, method, words, at);
      if (hasCome && method && ++replies === 7) words[at + method.replyOffset / 4 + 1] ^= 1;
      return hasCome;
    });
    await expect(soak({ ...SMALL, calls: 60, laps: 1 })).rejects.toThrow(
      /The wave that began with call 4 gave .* for message 2, where plain JavaScript gives/,
    );
  });

  test('counts no parks where the silo falls back to launches', async () => {
    resetSimulator({ nanosecondsPerInstruction: 500 }).pause();
    const timer = setInterval(() => simulator.step(Infinity), 1);
    const soaked = await soak({ ...SMALL, calls: 6, laps: 1 }).finally(() => clearInterval(timer));
    expect(soaked).toMatchObject({ calls: 6, parks: 0 });
  });
});
