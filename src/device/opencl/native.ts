import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { STORAGE } from '../../schema/storage.js';
import type { NativeSource } from '../backend.js';
import type { Handle } from '../c-library.js';
import { volumeOf } from '../extent.js';
import { requireSignature, sourceError, type RealParameter } from '../native/signature.js';
import type { OpenClDevice } from './discover.js';
import type { Block, BlockOffset } from './heap.js';
import { setArgument, wordOf, workItemLimitOf, type Launch, type Launcher, type Resources } from './program.js';
import { askBytes, askNumber, askText, create } from './status.js';

const [KERNEL_NUM_ARGS, KERNEL_COMPILE_WORK_GROUP_SIZE] = [0x1191, 0x11b1];
const [ARG_ADDRESS_QUALIFIER, ARG_TYPE_NAME, ARG_TYPE_QUALIFIER] = [0x1196, 0x1198, 0x1199];
const [ADDRESS_LOCAL, ADDRESS_PRIVATE, TYPE_CONST] = [0x119c, 0x119e, 1];
const BUFFER_CREATE_TYPE_REGION = 0x1220;

const SCALAR_TYPE = /^u?(char|short|int|long|half|float|double)$/;
const BYTES: Record<string, number> = { char: 1, short: 2, half: 2, int: 4, float: 4, long: 8, double: 8 };
const OPAQUE_TYPE = /^(image\dd\w*|sampler)_t$/;

/** Builds a user's OpenCL C, and checks that its kernel takes what the source says. */
export async function buildNative(resources: Resources, source: NativeSource): Promise<Launcher> {
  const { device, context, heap } = resources;
  const { language, fileName, entry, parameters, groupSize } = source;
  if (language !== 'opencl')
    throw new GpuActorsError('UNSUPPORTED', `An OpenCL device cannot run ${fileName}. Give it OpenCL C.`);
  const text = textOf(source);
  const handle = await context.kernelOf(
    { text, entry, options: optionsOf(source), includesFiles: /#\s*include/.test(text) },
    (log) => sourceError(source, log),
  );
  const release = (): void => context.releaseKernel(handle);
  let written: boolean[];
  try {
    const real = parametersOf(device, handle);
    requireSignature(source, real);
    written = real.map(({ isConst }) => !isConst);
    checkGroupSize(device, handle, source);
  } catch (error) {
    release();
    throw error;
  }

  const blocksOf: Launcher['blocksOf'] = (args) => {
    const blocks = new Map<Block, boolean>();
    parameters.forEach((type, index) => {
      const block = type === 'pointer' && heap.locate(args[index] as number, 0).block;
      if (block) blocks.set(block, blocks.get(block) || written[index]);
    });
    return blocks;
  };
  const launch: Launcher['launch'] = (stream, { groups, args, blocks, temporary }) => {
    parameters.forEach((type, index) => {
      if (type !== 'pointer')
        return setArgument(context, handle, index, wordOf(type, args[index]), STORAGE[type].bytes);
      const buffer = bufferAt(device, heap.locate(args[index] as number, 0), temporary);
      setArgument(context, handle, index, wordOf('i64', buffer));
    });
    stream.launch(handle, groups, groupSize, [...blocks]);
  };
  return { blocksOf, launch, release };
}

/** The source with its defines in front. As options, a driver could split or unquote them. */
function textOf({ text, fileName, defines }: NativeSource): string {
  const lines = Object.entries(defines).map(([name, value]) => {
    if (/^[A-Za-z_]\w*$/.test(name) && !/[\n\r\0]|\\\s*$/.test(value)) return `#define ${name} ${value}`;
    throw invalidArgument(
      `Cannot define ${describe(name)} as ${describe(value)}. Give an identifier and one line of text.`,
    );
  });
  if (text.includes('\0')) throw invalidArgument(`${fileName} holds a zero byte. Give it as UTF-8 text.`);
  return [...lines, `#line 1 ${JSON.stringify(fileName.replace(/\p{Cc}/gu, ' '))}`, text].join('\n');
}

function optionsOf({ includePaths, optimisation }: NativeSource): string {
  const includes = includePaths.map((path) => {
    if (/["\p{Cc}]/u.test(path))
      throw invalidArgument(
        `The include path ${describe(path)} holds a quote or a control character. Use another folder.`,
      );
    return path.includes(' ') ? `-I "${path}"` : `-I ${path}`;
  });
  return ['-cl-kernel-arg-info', ...(optimisation === 0 ? ['-cl-opt-disable'] : []), ...includes].join(' ');
}

function parametersOf({ cl }: OpenClDevice, kernel: Handle): (RealParameter & { isConst: boolean })[] {
  return Array.from({ length: askNumber(cl.clGetKernelInfo.bind(cl, kernel, KERNEL_NUM_ARGS)) }, (_, index) => {
    const about = (query: number) => cl.clGetKernelArgInfo.bind(cl, kernel, index, query);
    const space = askNumber(about(ARG_ADDRESS_QUALIFIER));
    const text = askText(about(ARG_TYPE_NAME)).replace(/^unsigned /, 'u');
    const isConst = (askNumber(about(ARG_TYPE_QUALIFIER)) & TYPE_CONST) !== 0;
    const [, type] = SCALAR_TYPE.exec(text.replace(/\s*\*$/, '')) ?? [];
    const scalar = type ? { bytes: BYTES[type], isFloat: /half|float|double/.test(type) } : undefined;
    if (space === ADDRESS_LOCAL) return { text: `__local ${text}`, isConst };
    if (OPAQUE_TYPE.test(text)) return { text, isConst };
    if (space !== ADDRESS_PRIVATE) return { text, isConst, pointer: scalar ?? 'any' };
    if (scalar) return { text, isConst, value: scalar };
    // Of a typedef, a vector or a struct, the driver tells only whether a size is right.
    const bytes = [4, 8].find((size) => cl.clSetKernelArg(kernel, index, size, wordOf('i64', 0)) === 0);
    return { text, isConst, value: bytes ? { bytes } : undefined };
  });
}

function checkGroupSize(device: OpenClDevice, kernel: Handle, source: NativeSource): void {
  const { cl, handle, name } = device;
  const { groupSize, entry } = source;
  const sizes = askBytes(cl.clGetKernelWorkGroupInfo.bind(cl, kernel, handle, KERNEL_COMPILE_WORK_GROUP_SIZE));
  const required = groupSize.map((_, axis) => Number(sizes.readBigUInt64LE(8 * axis)));
  const given = groupSize.join(' × ');
  if (required[0] > 0 && required.join(' × ') !== given)
    throw sourceError(source, `error: ${entry} requires groups of ${required.join(' × ')}, not ${given}.`);
  const limit = workItemLimitOf(device, kernel);
  if (volumeOf(groupSize) <= limit) return;
  const problem = `${name} runs ${entry} in groups of at most ${limit} lanes, not ${given}.`;
  throw new GpuActorsError('LIMIT_EXCEEDED', `${problem} Use a smaller group.`);
}

/** The buffer for a pointer argument. A native kernel takes no offsets, so one into a block needs a sub-buffer. */
function bufferAt(device: OpenClDevice, { block, offset }: BlockOffset, temporary: Launch['temporary']): Handle {
  const buffer = block.buffer();
  const { cl, name, alignmentBytes } = device;
  if (offset === 0 || offset === block.byteLength) return buffer;
  if (offset % alignmentBytes !== 0)
    throw invalidArgument(
      `On ${name}, a native kernel's arrays start at multiples of ${alignmentBytes} bytes. Pass a copy.`,
    );
  const region = BigUint64Array.from([offset, block.byteLength - offset], BigInt);
  return temporary(
    create('pass an array', (status) => cl.clCreateSubBuffer(buffer, 0, BUFFER_CREATE_TYPE_REGION, region, status)),
  );
}
