import { startSilo } from 'gpu-actors';
import { onTestFinished } from 'vitest';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { startWith } from '../../src/silo/start-direct.js';
import { CLUSTER, SERVICE } from './devices.js';

/** Sizes at which a few hundred rows take several chunks, workers, bursts and laps of the ring. */
export const TINY = {
  cpu: { chunkBytes: 1500, inlineRows: 8 },
  gpu: { chunkRows: 130, smallJobRows: 20, undoBytes: 4096, longRun: 6, smallRound: 5, maxBurst: 8, lastSequence: 200 },
};

/** Starts a silo that stops with the test, and shows the backend and the engine under it. */
export async function start(options, internals = {}) {
  const silo = await startLasting(options, internals);
  onTestFinished(() => silo.stop());
  return silo;
}

/** The same, for a silo that several tests share, and that its caller stops. */
export async function startLasting(options, internals = {}) {
  let backend, engine;
  const silo =
    options.device && [SERVICE, CLUSTER].includes(options.device)
      ? await startSilo(options)
      : await startWith(options, {
          ...internals,
          startEngine: async (...args) => (([backend] = args), (engine = await ActorEngine.start(...args))),
        });
  return Object.assign(silo, { backend, engine });
}

/** What a call came to, in the form that the reference engine gives. */
export const outcomeOf = (call) =>
  call.then(
    (value) => ({ value }),
    (error) => ({ error: briefly(error) }),
  );

export const briefly = ({ code, reason, errorName }) => ({
  code,
  ...(reason !== undefined && { reason }),
  ...(errorName && { errorName }),
});

/** The same for a bulk call. */
export const bulkOutcomeOf = (call) =>
  call.then(
    ({ errors, ...rest }) => ({ ...rest, errors: errors.map(({ index, error }) => ({ index, ...briefly(error) })) }),
    (error) => ({ error: briefly(error) }),
  );

/** All that a feed gives until it ends. */
export async function drain(feed) {
  const items = [];
  for await (const item of feed) items.push(item);
  return items;
}
