// Runs the queries that its arguments name, or else all, and shows how many results each gave and the first of them.
import { parseArgs } from 'node:util';
import { startSilo } from 'gpu-actors';
import { generate } from './generate.js';
import { QUERIES, type QueryName } from './queries/index.js';
import { run } from './query.js';
import { countOf, rowOf } from './results.js';

const NAMES = Object.keys(QUERIES);

function refuse(problem: string): never {
  console.error(`${problem}\nUsage: npm run example -- nexmark [--events N] [${NAMES.join('] [')}]`);
  process.exit(1);
}

function readArguments(): { events: number; names: QueryName[] } {
  const options = { events: { type: 'string', default: '200000' } } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const events = Number(values.events);
  if (!Number.isInteger(events) || events < 1) refuse(`--events is ${values.events}. Give a whole number from 1 up.`);
  for (const name of positionals) if (!NAMES.includes(name)) refuse(`There is no query ${JSON.stringify(name)}.`);
  return { events, names: (positionals.length > 0 ? positionals : NAMES) as QueryName[] };
}

const { events, names } = await Promise.resolve()
  .then(readArguments)
  .catch((error) => refuse(error.message));

for (const name of names) {
  const query = QUERIES[name];
  const silo = await startSilo({ actors: query.actors, clock: 'manual' });
  console.log(`${name}, on ${silo.device.info.name}: ${query.gives}`);
  let [count, first]: [number, unknown] = [0, undefined];
  await run(query, silo, generate({ events }), (results) => {
    if (count === 0 && countOf(results) > 0) first = rowOf(results, 0);
    count += countOf(results);
  });
  console.log(`Results: ${count.toLocaleString('en-US')}`);
  if (count > 0) console.dir(first, { breakLength: 120, maxArrayLength: 2 });
  console.log();
}
