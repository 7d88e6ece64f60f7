import { describe, expect, test } from 'vitest';
import { DEVICES, ON_REAL_GPU } from '../support/devices.js';
import { temporaryProject } from './project.js';

const { run } = temporaryProject();

// A child process has no simulated driver.
describe.each(ON_REAL_GPU ? DEVICES : ['cpu'])('a process with a silo on %s that is never stopped', (device) => {
  const runScript = (script) =>
    run(
      '--input-type=module',
      '-e',
      `import { actor, startSilo, u32 } from 'gpu-actors';
      const Mill = actor('Mill', { key: u32, state: { turns: u32 }, messages: { grind: { args: { steps: u32 }, returns: u32 } } });
      const mills = Mill.implement({
        grind({ state }, { steps }) {
          for (let i = 0; i < steps; i++) state.turns++;
          return state.turns;
        },
      });
      const silo = await startSilo({ actors: [mills], device: ${JSON.stringify(device)} });
      ${script}`,
    );

  test('ends once it is idle, whatever deadlines its calls had', async () => {
    const script = `
      const options = { timeoutMs: 1e6, signal: new AbortController().signal };
      await silo.many(Mill, silo.column(u32, 20000), options).grind({ steps: 1 });
      console.log(await silo.get(Mill, 0, options).grind({ steps: 1 }));`;
    expect(await runScript(script)).toBe('20001\n');
  });

  test('lives until calls with no deadline are answered', async () => {
    const script = `
      const options = { timeoutMs: Infinity };
      const mill = silo.get(Mill, 0, options);
      Promise.all([1, 2, 3].map(() => mill.grind({ steps: 1e6 })))
        .then(() => silo.many(Mill, new Uint32Array(20000), options).grind({ steps: 100 }))
        .then(({ values }) => console.log(values.at(-1)));`;
    expect(await runScript(script)).toBe('5000000\n');
  });
});
