// The command line. Each command's code is loaded only when it runs.

import { Command, Option } from 'commander';
import { addClusterFlags } from './cluster-flags.js';
import { repeated, wholeNumber } from './flags.js';
import { manifest } from './manifest.js';
import { output } from './output.js';
import { addTelemetryFlags } from './telemetry-flags.js';

const MODULE = ['<module>', 'a JavaScript or TypeScript file that exports them'] as const;

export const program = new Command('gpu-actors')
  .description(manifest.description)
  .version(manifest.version)
  .option('--json', 'print JSON, errors included')
  .on('option:json', () => (output.isJson = true))
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (text, write) => output.isJson || write(text) })
  .exitOverride();

program
  .command('devices')
  .description('list the devices that can be used, in the order in which auto prefers them')
  .action(async () => (await import('./devices.js')).devices());

program
  .command('doctor')
  .description('say what was found, what is missing and how to get it, and run a self-test on each device')
  .option('--device <name>', 'test only this device, which has to work; may be repeated', repeated)
  .action(async ({ device }) => (await import('./doctor.js')).doctor(device));

program
  .command('check')
  .description("compile a module's actors and kernels for every target and check its grains, with no GPU")
  .argument(...MODULE)
  .action(async (path) => (await import('./check.js')).check(path));

const target = new Option('--target <language>', 'what to print').choices(['ptx', 'wasm', 'opencl']);
program
  .command('compile')
  .description("print the code that a module's actors and kernels are compiled to")
  .argument(...MODULE)
  .addOption(target.makeOptionMandatory())
  .option('--only <name>', 'one program, such as Sensor.observe or a kernel; may be repeated', repeated)
  .option('--out <folder>', 'write a file for each program instead, with WebAssembly in binary')
  .action(async (path, flags) => (await import('./compile.js')).compile(path, flags));

const run = program
  .command('run')
  .description("host a module's actors and grains as a silo, until a signal stops it")
  .argument(...MODULE)
  .option(
    '--device <name>',
    'auto, cpu, cuda:1 and so on; may be repeated (default: GPU_ACTORS_DEVICE, or auto)',
    repeated,
  )
  .option('--shards <number>', 'how many slices the keys are cut into, over several devices or a cluster', wholeNumber)
  .option('--storage <folder>', 'where state survives a crash (default: memory, or the cluster)')
  .option('--seed <number>', 'where random() starts from (default: 0)', wholeNumber)
  .action(async (path, flags) => (await import('./run.js')).run(path, flags));
addClusterFlags(run);
addTelemetryFlags(run);

program
  .command('inspect')
  .description("verify and summarise a stopped silo's storage, and change nothing")
  .argument('<folder>', "the silo's storage")
  .action(async (folder) => (await import('./inspect.js')).inspect(folder));

program
  .command('backup')
  .description("verify a stopped silo's storage, and copy it")
  .argument('<folder>', "the silo's storage")
  .argument('<target>', 'a new or empty folder')
  .action(async (folder, target) => (await import('./backup.js')).backup(folder, target));

const serve = program
  .command('serve')
  .description('serve a local device to remote clients')
  .option('--port <number>', 'the port, or 0 for any that is free', wholeNumber, 7070)
  .option('--host <host>', 'where to listen: beyond loopback, it needs TLS or --behind-proxy', '127.0.0.1')
  .option('--device <name>', 'auto, cpu, cuda, cuda:1, opencl and so on (default: GPU_ACTORS_DEVICE, or auto)')
  .option('--tenants <file>', 'the tenants, read again when it changes (default: one tenant, with GPU_ACTORS_TOKEN)')
  .option('--tls-cert <file>', 'a certificate chain in PEM')
  .option('--tls-key <file>', 'its private key in PEM')
  .option('--behind-proxy', 'say that a proxy in front of the service ends TLS')
  .option('--grace-ms <number>', "how long a lost client's memory is kept (default: 30000)", wholeNumber)
  .action(async (flags) => (await import('./serve.js')).serve(flags));
addTelemetryFlags(serve);

program
  .command('token')
  .description("add a tenant to a tenants file, or replace a tenant's token, and print the new token")
  .argument('<name>', "the tenant's name")
  .requiredOption('--tenants <file>', 'the file, which gets only a hash of the token')
  .option('--trusted', 'let the tenant run unchecked and native kernels')
  .action(async (name, { tenants, trusted }) => (await import('./token.js')).issueToken(name, tenants, trusted));
