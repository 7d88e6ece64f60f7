// Times one process from before it imports the package to its first reply. Arguments: device, actors, value.
import type { Row } from '../row.js';

const [device, actors, value] = process.argv.slice(2);

const startMs = performance.now();
const { dense, startSilo } = await import('gpu-actors');
const { sensorsKeyedBy } = await import('../sensors.js');
const sensors = sensorsKeyedBy(dense(Number(actors)));
const silo = await startSilo({ actors: [sensors], device: device as Row['device'] });
const reply = await silo.get(sensors.type, 0).observe({ value: Number(value) });
const elapsedMs = performance.now() - startMs;

await silo.stop();
console.log(JSON.stringify({ elapsedMs, reply }));
