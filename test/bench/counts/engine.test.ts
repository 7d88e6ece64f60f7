import { GpuActorsError } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { shortestCycle } from '../../../bench/counts/paths.js';
import { bulkCall, burstGrowth, eventsUnpacked, repeatedAllBytesPerActor } from '../../../bench/counts/simulated.js';
import { busyTurn, loneCall } from '../../../bench/counts/turns.js';
import { findTool, TOOLS } from '../../../scripts/tools.js';
import { Scratch } from '../../../src/engine/scratch.js';
import { ON_REAL_GPU } from '../../support/devices.js';

describe.skipIf(ON_REAL_GPU)('on the simulated driver', () => {
  test.each([16, 4096])('a bulk call of %i rows is one launch, one copy each way and one wait', async (rows) => {
    expect(await bulkCall(rows)).toMatchObject({ launches: 1, copies: 2, fills: 0, waits: 1 });
  });

  test('a repeated call to all actors moves no keys', async () => expect(await repeatedAllBytesPerActor()).toBe(0));

  test('many events leave the device as columns, and a few as records', async () => {
    expect([await eventsUnpacked(2048), await eventsUnpacked(10)]).toEqual([0, 10]);
  });

  test('they leave as records if the device has no room for columns', async () => {
    const { reserve } = Scratch.prototype;
    using _ = vi.spyOn(Scratch.prototype, 'reserve').mockImplementation(async function (byteLength) {
      if (new Error().stack.includes('reserveForColumns')) throw new GpuActorsError('OUT_OF_MEMORY', 'No room.');
      return reserve.call(this, byteLength);
    });
    expect(await eventsUnpacked(2048)).toBe(2048);
  });

  test('twice the calls in a burst are at most twice the work', async () => {
    expect(await burstGrowth()).toBeLessThanOrEqual(2);
  });
});

describe.skipIf(!findTool(TOOLS.ptxas) || !findTool(TOOLS.nvdisasm))('in machine code', () => {
  test('a lone call takes at most 150 instructions, and one barrier', () => {
    const { instructions, barriers } = loneCall();
    expect(instructions).toBeLessThanOrEqual(150);
    expect(barriers).toBe(1);
  });

  test("a busy actor's turn takes at most 60 instructions", () => expect(busyTurn()).toBeLessThanOrEqual(60));
});

test('the shortest cycle takes a branch unless that misses a waypoint', () => {
  const code = [['A'], ['BRA', 4], ['B'], ['C'], ['BRA', 0], ['EXIT']].map(([opcode, target]) => ({
    opcode,
    text: opcode,
    target,
    isPredicated: opcode === 'BRA',
  }));
  expect(shortestCycle(code, [/^A/])).toHaveLength(3);
  expect(shortestCycle(code, [/^A/, /^C/])).toHaveLength(5);
  expect(() => shortestCycle(code, [/^A/, /EXIT/])).toThrow('No loop');
});
