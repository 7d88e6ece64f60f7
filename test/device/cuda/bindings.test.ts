// The bindings against NVIDIA's own headers, and real threads that call a library which is built from those headers.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import koffi from 'koffi';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findTool, ROOT, TOOLS } from '../../../scripts/tools.js';
import { DIRECT_BINDINGS, SLOW_BINDINGS } from '../../../src/device/cuda/bindings.js';
import { CU_FILE, cuFileBindings, NVFS_WORDS, PROPERTIES_BYTES } from '../../../src/device/cuda/cufile-bindings.js';
import * as driver from '../../../src/device/cuda/driver.js';
import { NVML_BINDINGS, readNvml } from '../../../src/device/cuda/nvml.js';
import { startThread } from '../../../src/device/library-thread.js';
import { turns, withCode } from '../../support/cuda/fixtures.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const [header, compiler] = [findTool(TOOLS.cudaHeaders), findTool(TOOLS.cxx)];
const SOURCES = join(ROOT, 'test/support/cuda');

const compile = (args, input = '') =>
  execFileSync(compiler, ['-std=c++17', '-w', `-I${dirname(header)}`, `-I${SOURCES}`, ...args], {
    input,
    stdio: 'pipe',
  });
const assertInC = (lines) => compile(['-fsyntax-only', '-xc++', '-'], ['#include "abi.h"', ...lines].join('\n'));

const inC = (type) => type.replace('_Out_ ', '').replace(/^uint\b/, 'unsigned');

function assertionsOf({ prototypes, structs = {} }) {
  const functions = Object.entries(prototypes).map(([name, prototype]) => {
    const [, result, parameters] = new RegExp(`^(.+) ${name}\\((.*)\\)$`).exec(prototype);
    const bound = `(${result} (*)(${parameters.split(', ').map(inC)})) nullptr`;
    // A name that is a macro has a later version, which drivers before 570 lack for this one.
    const isLatest = name === 'cuEventElapsedTime' ? '' : `#ifdef ${name}\n#error ${name} is outdated\n#endif\n`;
    return `${isLatest}static_assert(callsAlike(${bound}, &${name}), "${name}");`;
  });
  const layouts = Object.entries(structs).flatMap(([name, fields]) => {
    const type = koffi.struct(fields);
    return [
      `static_assert(sizeof(${name}) == ${koffi.sizeof(type)});`,
      ...Object.keys(fields).map(
        (field) => `static_assert(offsetof(${name}, ${field}) == ${koffi.offsetof(type, field)});`,
      ),
    ];
  });
  return [...functions, ...layouts];
}

const headerNameOf = (name) =>
  /^(SUCCESS|ERROR_)/.test(name)
    ? `CUDA_${name}`
    : `CU_${name.replace(/^ATTRIBUTE_/, 'DEVICE_ATTRIBUTE_').replace(/^FUNCTION_/, 'FUNC_ATTRIBUTE_')}`;

test("koffi reads every one of the driver's prototypes", () => {
  for (const [name, prototype] of Object.entries({ ...DIRECT_BINDINGS.prototypes, ...SLOW_BINDINGS.prototypes })) {
    const { proto } = koffi.type(koffi.proto(prototype));
    expect([proto.name, proto.arguments.length]).toEqual([name, prototype.split(', ').length]);
  }
});

describe.runIf(header && compiler)("NVIDIA's headers", () => {
  test('declare every function, struct and constant as it is bound', () => {
    const constants = [
      ...Object.entries(driver).flatMap(([name, value]) => (value instanceof Set ? [] : [[headerNameOf(name), value]])),
      ...Object.entries(CU_FILE).map(([name, value]) => [`CU_FILE_${name}`, value]),
      ...Object.entries(NVFS_WORDS).map(([name, word]) => [`offsetof(CUfileDrvProps_t, nvfs.${name})`, 4 * word]),
      [`(sizeof(CUfileDrvProps_t) <= ${PROPERTIES_BYTES})`, true],
    ];
    const lines = [
      ...[DIRECT_BINDINGS, SLOW_BINDINGS, NVML_BINDINGS, cuFileBindings()].flatMap(assertionsOf),
      ...constants.map(([name, value]) => `static_assert(${name} == ${value});`),
    ];
    expect(() => assertInC(lines)).not.toThrow();
  });

  test('show up a wrong binding', () => {
    const prototypes = {
      cuFileRead: 'int64_t cuFileRead(uintptr_t, uintptr_t, size_t, int, int64_t)',
      cuDeviceTotalMem_v2: 'int cuDeviceTotalMem_v2(_Out_ int *, int)',
      cuInit: 'int cuInit(uint, uint)',
      cuMemFree: 'int cuMemFree(uintptr_t)',
    };
    expect(() => assertInC(assertionsOf({ prototypes }))).toThrow(
      /(?=.*failed: cuFileRead)(?=.*failed: cuDeviceTotalMem_v2)(?=.*failed: cuInit)(?=.*cuMemFree is outdated)/s,
    );
  });
});

describe.runIf(header && compiler && !ON_REAL_GPU)('a thread', () => {
  const folder = mkdtempSync(join(tmpdir(), 'stand-in-'));
  const library = join(folder, 'stand-in.so');
  let loaded;
  beforeAll(() => {
    compile(['-shared', '-fPIC', `-Wl,-soname,${NVML_BINDINGS.library}`, '-o', library, join(SOURCES, 'stand-in.cpp')]);
    // From now on the process finds it by NVML's name.
    loaded = koffi.load(library);
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  test('gives NVML megabytes of stack', async () => {
    expect(await readNvml('0000:07:00.0')).toEqual({ utilisation: 0.4, usedBytes: 2 ** 33, totalBytes: 2 ** 36 });
    expect(await readNvml('0000:08:00.0')).toEqual({});
  });

  test("passes cuFile's structs and 64-bit numbers both ways, and leaves the event loop free during a read", async () => {
    const thread = startThread({ ...cuFileBindings(), library });
    const [file, words] = [[0], new Uint32Array(new SharedArrayBuffer(PROPERTIES_BYTES))];
    expect(await thread.cuFileDriverOpen()).toEqual({ err: CU_FILE.CUDA_DRIVER_ERROR, cu_err: driver.ERROR_NO_DEVICE });
    await thread.cuFileDriverGetProperties(words);
    expect(Object.values(NVFS_WORDS).map((word) => words[word])).toEqual([2, 17, 1 << 11]);
    await thread.cuFileHandleRegister(file, { type: CU_FILE.HANDLE_TYPE_OPAQUE_FD, handle: 23, fs_ops: 0 });
    expect(file).toEqual([2 ** 46 + 23]);

    const reading = thread.cuFileRead(file[0], 2 ** 45, 2 ** 33, 2 ** 40, 2 ** 35);
    expect(await Promise.race([reading, turns(20)])).toBeUndefined();
    loaded.func('void finishRead()')();
    expect(await reading).toBe(-(file[0] + 2 * 2 ** 45 + 3 * 2 ** 33 + 5 * 2 ** 40 + 7 * 2 ** 35));
  });

  test('whose library is missing rejects every call, with the cause', async () => {
    const thread = startThread({ ...cuFileBindings(), library: join(folder, 'missing.so') });
    for (let call = 0; call < 2; call++) {
      const error = await thread.cuFileDriverOpen().catch((error) => error);
      expect([error, error.cause.message]).toEqual([
        withCode('DEVICE_ERROR', 'missing.so'),
        expect.stringContaining('No such file'),
      ]);
    }
  });
});
