// One silo. All that makes it part of a cluster is the `cluster` option.
import { startSilo } from 'gpu-actors';
import { accounts } from './actors.js';

await startSilo({ actors: [accounts], cluster: { servers: process.argv.slice(2) } });
process.on('disconnect', () => process.exit());
process.send!('ready');
