// Runs a query once on the CPU, and prints its time and memory as JSON. Arguments, as JSON: the load, the query and the side.
import { generate } from '../../examples/nexmark/generate.js';
import { measureCold } from '../nexmark/cold.js';

const [load, name, side] = process.argv.slice(2).map((arg) => JSON.parse(arg));
console.log(JSON.stringify(await measureCold({ name, device: 'cpu', slices: [...generate(load)] }, side)));
