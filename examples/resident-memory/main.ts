import { startSilo, type GpuActorsError } from 'gpu-actors';
import { kernelGrains, ResidentGrain } from 'gpu-actors/grains';
import { catalog } from './kernels.js';
import { spreadHeat } from './rod.js';

const [CELLS, STEPS] = [100_001, 500];
const MIDDLE = CELLS >> 1;

await using silo = await startSilo({ actors: kernelGrains({ catalog }) });
const memory = silo.get(ResidentGrain, 'rod');

async function report(when: string): Promise<void> {
  const { device, handles, allocatedBytes, pool } = await memory.memory();
  console.log(`${when}: ${handles.length} held on ${device}, ${allocatedBytes} bytes (peak ${pool.peakBytes})`);
}

const rod = await spreadHeat(memory, new Float32Array(CELLS).fill(1000, MIDDLE, MIDDLE + 1), STEPS);
await report(`After ${STEPS} steps`);

// Only the cells around the middle come back.
const nearby = await memory.read(rod, MIDDLE - 40, 81);
for (let cell = 0; cell < nearby.length; cell += 8)
  console.log(
    `${String(cell - 40).padStart(4)} ${nearby[cell].toFixed(2).padStart(6)} ${'#'.repeat(2 * nearby[cell])}`,
  );

await memory.release(rod);
await report('After the release');
await memory.read(rod).catch((error: GpuActorsError) => console.log(`Reading it now is ${error.code}`));
