// Runs queries on the CPU at two sizes, and prints the figures as JSON. Arguments, as JSON: the larger load and the queries.
import { generate } from '../../examples/nexmark/generate.js';
import { measureScale } from '../nexmark/scale.js';

const [load, names] = process.argv.slice(2).map((arg) => JSON.parse(arg));
const slices = [...generate(load)];
const queries = [];
for (const name of names) queries.push(await measureScale(name, slices));
console.log(JSON.stringify(queries));
