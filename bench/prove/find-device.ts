// Prints what one back end finds, as JSON. It is a process of its own, since a broken driver can hang whoever asks.
import { openClGpuVariables } from '../../scripts/gpu-opencl.js';
import { describeMachine } from '../machine.js';

console.log(JSON.stringify(await (JSON.parse(process.argv[2]) === 'cuda' ? describeMachine() : openClGpuVariables())));
