import { openDevice } from 'gpu-actors';
import { cloud } from './gravity.js';
import { simulate } from './simulate.js';

const BODIES = 2048;
const STEPS = 200;
const DT = 0.005;
const TOLERANCE = 1e-4;

await using device = await openDevice();
console.log(`${BODIES.toLocaleString('en-US')} bodies under gravity on ${device.info.name}\n`);

const system = await simulate(device, cloud(BODIES));
const initial = await system.energy();
let [elapsedMs, worstDrift] = [0, 0];
for (let step = 1; step <= STEPS; step++) {
  const startMs = performance.now();
  await system.step(DT);
  elapsedMs += performance.now() - startMs;
  if (step % 40 !== 0) continue;
  const energy = await system.energy();
  worstDrift = Math.max(worstDrift, Math.abs(energy / initial - 1));
  console.log(`t = ${(step * DT).toFixed(1)}: energy ${energy.toFixed(7)}`);
}

const isConserved = worstDrift <= TOLERANCE;
console.log(`\n${((STEPS * BODIES ** 2) / elapsedMs / 1e6).toFixed(2)} billion interactions a second`);
console.log(`Energy is ${isConserved ? '' : 'not '}conserved: it moved by ${worstDrift.toExponential(1)} of itself`);
if (!isConserved) process.exitCode = 1;
