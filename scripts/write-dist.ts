// The last step of `npm run build`. Arguments: the folder of compiled modules, and the one to publish.
import { resolve } from 'node:path';
import { joinModules } from './join-modules.js';

await joinModules(resolve(process.argv[2]), resolve(process.argv[3]));
