// Measures one curve of the sweep and prints it as JSON. Arguments: the runner and the sizes, as JSON.
import { measureCurve } from '../sweep/curve.js';

const [runner, sizes] = process.argv.slice(2).map((arg) => JSON.parse(arg));
console.log(JSON.stringify(await measureCurve(runner, sizes)));
