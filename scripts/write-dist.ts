// The last step of `npm run build`. Arguments: the folder of compiled modules, and the one to publish.
import { resolve } from 'node:path';
import { writeCommonJs } from './commonjs.js';
import { embedAssets } from './embed-assets.js';
import { joinModules } from './join-modules.js';

const [compiled, dist] = process.argv.slice(2).map((folder) => resolve(folder));
await joinModules(compiled, dist);
await embedAssets(dist);
await writeCommonJs(dist);
