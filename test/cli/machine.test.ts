import { listDevices } from 'gpu-actors';
import { getBackend, registerBackend } from '../../src/backend.js';
import { describe, expect, test } from 'vitest';
import manifest from '../../package.json';
import { selfTest } from '../../src/cli/self-test.js';
import { DEVICES } from '../support/devices.js';
import { projectWith } from './project.js';

const { cli, json } = projectWith();
const BARE = {
  GPU_ACTORS_OPENCL_LIBRARY: 'no-such-library',
  GPU_ACTORS_NVRTC: 'no-such-file',
  CUDA_VISIBLE_DEVICES: '',
};
const COMMANDS = ['devices', 'doctor', 'check', 'compile', 'run', 'inspect', 'backup', 'serve', 'token'];

describe('the command line', () => {
  test('has help for every command, and a version', () => {
    const { status, stdout } = cli(['--help']);
    expect([status, ...stdout.match(/^ {2}[a-z]+/gm).map((name) => name.trim())]).toEqual([0, ...COMMANDS, 'help']);
    expect(cli(['compile', '--help'])).toMatchObject({ status: 0, stdout: expect.stringMatching(/--target.*--json/s) });
    expect(cli(['--version']).stdout).toBe(`${manifest.version}\n`);
  });

  test.each([
    [[], /Usage/],
    [['docter'], /Did you mean doctor/],
    [['check'], /missing required argument/],
    [['compile', 'a.js', '--target', 'metal'], /ptx, wasm, opencl/],
    [['serve', '--port', 'x'], /whole number/],
  ])('%j is misuse', (args, pattern) => {
    expect(cli(args)).toEqual({ status: 2, stdout: '', stderr: expect.stringMatching(pattern) });
  });

  test('errors are JSON too', () => {
    expect(json(['devices', '--all'])).toEqual({
      status: 2,
      error: { code: 'INVALID_ARGUMENT', message: "unknown option '--all'" },
    });
    expect(json(['devices'], { GPU_ACTORS_THREADS: 'many' })).toMatchObject({
      status: 1,
      error: { code: 'INVALID_ARGUMENT', message: expect.stringContaining('GPU_ACTORS_THREADS') },
    });
  });

  test('token gives its name and token', () => {
    expect(json(['token', 'lab', '--tenants', 'tenants.json'])).toEqual({
      status: 0,
      name: 'lab',
      token: expect.stringMatching(/^\S{32,}$/),
    });
  });
});

test('devices lists what listDevices does', async () => {
  const [cpu] = await listDevices({ kind: 'cpu' });
  expect(json(['devices'], BARE)).toEqual({ status: 0, devices: [cpu] });
  expect(cli(['devices'], BARE).stdout).toMatch(/^DEVICE +KIND.*\ncpu:0 +cpu +4 GiB/);
});

describe('doctor', () => {
  test('says how to get what is missing, and passes without it', () => {
    const { status, ok, findings } = json(['doctor'], { ...BARE, GPU_ACTORS_DEVICE: '' });
    expect([status, ok]).toEqual([0, true]);
    expect(findings.map(({ status, subject, message }) => `${status} ${subject}: ${message}`)).toEqual(
      [
        `^ok node: .*${process.versions.node}`,
        '^ok storage',
        "^missing cuda: NVIDIA's driver .* (Install it|Check nvidia-smi)",
        '^missing opencl: .*no-such-library.* Install an OpenCL loader',
        '^ok cpu: cpu:0',
        '^missing nvrtc: .* set GPU_ACTORS_NVRTC',
        '^ok default: .*auto chose the CPU',
        "^ok cpu:0: .*Node's answers",
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  });

  test('fails for a device that is named and missing', () => {
    expect(cli(['doctor', '--device', 'cpu', '--device', 'cuda'], BARE)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/\nok +cpu +A kernel.*\nfailed +cuda +NVIDIA.*\n\nNot ready/),
    });
  });

  test.each(DEVICES)('%s passes the self-test', (device) =>
    expect(selfTest(device)).resolves.toMatch(/Node's answers/),
  );

  test('a device that gives wrong answers does not', async () => {
    const cpu = await getBackend('cpu');
    using _registered = registerBackend({
      name: 'idle',
      list: async () => (await cpu.list()).map((device) => ({ ...device, id: 'idle:0', backend: 'idle' })),
      async open() {
        const backend = await cpu.open(0);
        const createQueue = backend.createQueue.bind(backend);
        return Object.assign(backend, { createQueue: () => Object.assign(createQueue(), { launch() {} }) });
      },
    });
    await expect(selfTest('idle')).rejects.toThrow('A kernel gave a wrong answer on idle');
  });
});
