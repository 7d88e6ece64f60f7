// Times a query in a warm process, and prints the figures as JSON. Arguments, as JSON: the load, the query, the device, the sides and the rounds.
import { generate } from '../../examples/nexmark/generate.js';
import { measureWarm } from '../nexmark/warm.js';

const [load, name, device, sides, rounds] = process.argv.slice(2).map((arg) => JSON.parse(arg));
console.log(JSON.stringify(await measureWarm({ name, device, slices: [...generate(load)] }, sides, rounds)));
