// Measures one row and prints its outcome as JSON. Arguments: the row's position, and the sizes as JSON.
import { fileURLToPath } from 'node:url';
import { measure } from '../measure.js';
import { ROWS } from '../rows/index.js';

const [position, sizes] = process.argv.slice(2);
const programs = fileURLToPath(new URL('.', import.meta.url));
console.log(JSON.stringify(await measure(ROWS[Number(position)], { sizes: JSON.parse(sizes), programs })));
