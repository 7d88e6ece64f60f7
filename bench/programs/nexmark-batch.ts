// Times queries in DuckDB, and prints the figures as JSON. Arguments, as JSON: the load, the queries and the rounds.
import { generate } from '../../examples/nexmark/generate.js';
import { measureBatches } from '../nexmark/batch.js';

const [load, names, rounds] = process.argv.slice(2).map((arg) => JSON.parse(arg));
console.log(JSON.stringify(await measureBatches([...generate(load)], names, rounds)));
