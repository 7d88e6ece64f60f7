import { setTimeout as sleep } from 'node:timers/promises';
import { startSilo } from 'gpu-actors';
import { Ball, BALLS, balls, cells, FRAMES_PER_SECOND } from './actors.js';
import { draw, scatter } from './scene.js';

const FRAMES = 3 * FRAMES_PER_SECOND;
const BUDGET_MS = 1000 / FRAMES_PER_SECOND;

await using silo = await startSilo({ actors: [balls, cells] });
console.log(`${BALLS.toLocaleString('en-US')} balls at ${FRAMES_PER_SECOND} Hz on ${silo.device.info.name}\n`);

const keys = Uint32Array.from({ length: BALLS }, (_, key) => key);
await silo.many(Ball, keys).spawn(scatter(BALLS));

const frameMs: number[] = [];
for (let frame = 1; frame <= FRAMES; frame++) {
  const startMs = performance.now();
  // The call settles once every message that it caused has run, so this is the whole frame.
  const { failedSends } = await silo.all(Ball).step({ frame });
  frameMs.push(performance.now() - startMs);
  if (failedSends > 0) console.log(`Frame ${frame}: ${failedSends} visits found their cell full`);

  const spareMs = startMs + BUDGET_MS - performance.now();
  if (spareMs > 0) await sleep(spareMs);
}

const lit = await silo.scan(Ball, ({ state }) => state.lit, { fields: ['x', 'y'] });
console.log(`${draw(lit.state)}\n\n${lit.keys.length.toLocaleString('en-US')} balls are lit after ${FRAMES} frames`);

const ms = (time: number): string => `${time.toFixed(1)} ms`;
const later = frameMs.slice(1).sort((a, b) => a - b);
const [median, worst] = [later[later.length >> 1], later[later.length - 1]];
console.log(`Frame time: ${ms(frameMs[0])} for the first, then median ${ms(median)} and worst ${ms(worst)}`);
console.log(`${frameMs.filter((time) => time <= BUDGET_MS).length} of ${FRAMES} frames took at most ${ms(BUDGET_MS)}`);
