// Prints the machine's GPUs as JSON. It is a process of its own, since a broken driver can hang whoever asks.
import { describeMachine } from '../../bench/machine.js';
import { openclProvider } from '../../src/device/opencl/provider.js';
import { openClGpuVariables } from '../gpu-opencl.js';
import type { Hardware } from './step.js';

const machine = await describeMachine();
const variables = 'name' in machine.gpu ? await openClGpuVariables() : {};
const openCl = variables.GPU_ACTORS_TEST_OPENCL_GPU && (await openclProvider.list())[0].name;
const hardware: Hardware = { machine, variables: { ...variables, GPU_ACTORS_TEST_GPU: '1' }, openCl };
console.log(JSON.stringify(hardware));
