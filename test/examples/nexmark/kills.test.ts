import { afterAll, beforeAll, expect, test } from 'vitest';
import { QUERIES } from '../../../examples/nexmark/queries/index.js';
import { bundle } from '../../../scripts/chaos/bundle.js';
import { explain, runLimited } from '../../../scripts/limited.js';
import { temporaryFolder } from '../../support/folder.js';
import { start } from '../../support/silo.js';
import { sized, usualCases } from '../../support/sizes.js';
import { slicesWithTies } from './loads.js';
import { bySql, linesOf } from './oracle.js';

const EVENTS = 10_000;
/** The last falls on midnight. */
const DEATHS = sized([59], [3, 9, 20, 41, 59]).map((slice, delayMs) => ({ slice, delayMs }));

let program;
beforeAll(async () => void (program = await bundle('test/examples/nexmark/life.ts')));
afterAll(() => program[Symbol.dispose]());

// Between them they have timers that send, lists, maps and text keys.
test.each(usualCases(['q5', 'q16', 'q20'], (name) => name === 'q20'))(
  '%s gives what SQL does, each result once, though its silo is killed',
  async (name) => {
    const storage = temporaryFolder();
    for (const death of [...DEATHS, undefined]) {
      const life = JSON.stringify({ name, storage, events: EVENTS, death });
      const ending = await runLimited([process.execPath, program.path, life], { limitMs: 100_000 });
      expect(ending.problem, explain(ending)).toBe(death && 'The process ended with SIGKILL.');
    }

    const expected = (await bySql(slicesWithTies(EVENTS, 1000), [name]))[name];
    const query = QUERIES[name];
    const silo = await start({ actors: query.actors, device: 'cpu', storage, clock: 'manual' });
    // One step has room for all that was kept.
    const { value: step } = await query.events(silo, { consumer: 'test' }).next();
    expect(linesOf([step.values])).toEqual(expected);
  },
);
