// One life of a durable silo, which feeds a query from its first slice, and may kill itself while a slice is under way.
// Its argument is JSON: the query's name, the folder, the events, and the slice and delay of its death.
import { startSilo } from 'gpu-actors';
import { QUERIES } from '../../../examples/nexmark/queries/index.js';
import { replay } from '../../../examples/nexmark/query.js';
import { slicesWithTies } from './loads.js';

const { name, storage, events, death } = JSON.parse(process.argv[2]);
const query = QUERIES[name];
const slices = slicesWithTies(events, 1000);
const silo = await startSilo({ actors: query.actors, device: 'cpu', storage, clock: 'manual' });

// From here on the silo keeps the events for this consumer, which reads none of them until the last life has ended.
query.events(silo, { consumer: 'test' });

// Each call has the same key in every life, so those that had committed are not run again.
const many = silo.many.bind(silo);
let calls = 0;
silo.many = (type, keys) => many(type, keys, { idempotencyKey: `call ${calls++}` });

function* untilDeath() {
  for (const [at, slice] of slices.entries()) {
    if (at === death?.slice) setTimeout(() => process.kill(process.pid, 'SIGKILL'), death.delayMs);
    yield slice;
  }
}
await replay(query, silo, untilDeath(), () => {});
if (!death) await silo.stop();
