import type { NumericType } from '../../compiler/ir/machine.js';
import { describe } from '../../schema/describe.js';
import { GpuActorsError } from '../../schema/errors.js';
import type { NativeSource } from '../backend.js';
import type { OpenClDevice } from './discover.js';
import type { Block, Place } from './heap.js';
import type { Handle } from './library.js';
import { setArgument, Temporaries, withHostMemory, wordOf, workItemLimitOf } from './program.js';
import type { Launcher, Surroundings } from './program.js';
import { askBytes, askNumber, askText, create } from './status.js';

const [KERNEL_NUM_ARGS, KERNEL_COMPILE_WORK_GROUP_SIZE] = [0x1191, 0x11b1];
const [ARG_ADDRESS_QUALIFIER, ARG_TYPE_NAME, ARG_TYPE_QUALIFIER] = [0x1196, 0x1198, 0x1199];
const [ADDRESS_LOCAL, ADDRESS_PRIVATE, TYPE_CONST] = [0x119c, 0x119e, 1];
const BUFFER_CREATE_TYPE_REGION = 0x1220;

const SCALARS: Record<NumericType, { names: readonly string[]; bytes: number }> = {
  i32: { names: ['int', 'uint'], bytes: 4 },
  i64: { names: ['long', 'ulong'], bytes: 8 },
  f32: { names: ['float'], bytes: 4 },
  f64: { names: ['double'], bytes: 8 },
};
const BUILT_IN_TYPE = /^(u?(char|short|int|long)|half|float|double)\d*$|^(struct|union) |^sampler_t$/;

/** Builds a user's OpenCL C, and checks that its kernel takes what the source says. */
export async function buildNative(around: Surroundings, source: NativeSource): Promise<Launcher> {
  const { device, context, heap } = around;
  const { language, fileName, entry, parameters, groupSize } = source;
  if (language !== 'opencl')
    throw invalid(`An OpenCL device cannot run ${fileName}, which is in ${language}. Give it OpenCL C.`);
  const text = textOf(source);
  const handle = await context.kernelOf(
    { text, entry, options: optionsOf(source), includesFiles: /#\s*include/.test(text) },
    (log) => new GpuActorsError('COMPILE_ERROR', `${fileName} does not compile.\n${log}`),
  );
  const release = (): void => void device.cl.clReleaseKernel(handle);
  let written: boolean[];
  try {
    written = checkSignature(device, handle, source);
    checkGroupSize(device, handle, source);
  } catch (error) {
    release();
    throw error;
  }

  const launch: Launcher['launch'] = (stream, groups, args) => {
    using temporaries = new Temporaries(context);
    const blocks = new Map<Block, boolean>();
    parameters.forEach((type, index) => {
      if (type !== 'pointer') return setArgument(context, handle, index, wordOf(type, args[index]), SCALARS[type].bytes);
      const place = heap.locate(args[index] as number, 0);
      blocks.set(place.block, blocks.get(place.block) || written[index]);
      setArgument(context, handle, index, wordOf('i64', bufferAt(device, place, temporaries)));
    });
    withHostMemory(stream, blocks, () => stream.launch(handle, groups, groupSize));
  };
  return { launch, release };
}

/** Defines go in the text, where no driver can split or unquote them as it may an option. */
function textOf({ text, fileName, defines }: NativeSource): string {
  const lines = Object.entries(defines).map(([name, value]) => {
    if (/^[A-Za-z_]\w*$/.test(name) && !/[\n\r\0]|\\\s*$/.test(value)) return `#define ${name} ${value}`;
    throw invalid(`Cannot define ${describe(name)} as ${describe(value)}. Give an identifier and one line of text.`);
  });
  if (text.includes('\0')) throw invalid(`${fileName} holds a zero byte. Give it as UTF-8 text.`);
  return [...lines, `#line 1 ${JSON.stringify(fileName.replace(/\p{Cc}/gu, ' '))}`, text].join('\n');
}

function optionsOf({ includePaths, optimisation }: NativeSource): string {
  const includes = includePaths.map((path) => {
    if (/["\p{Cc}]/u.test(path))
      throw invalid(`The include path ${describe(path)} holds a quote or a control character. Use another folder.`);
    return path.includes(' ') ? `-I "${path}"` : `-I ${path}`;
  });
  return ['-cl-kernel-arg-info', ...(optimisation === 0 ? ['-cl-opt-disable'] : []), ...includes].join(' ');
}

/** Gives, for each parameter, whether the kernel may write through it. */
function checkSignature({ cl }: OpenClDevice, kernel: Handle, source: NativeSource): boolean[] {
  const { parameters } = source;
  const count = askNumber(cl.clGetKernelInfo.bind(cl, kernel, KERNEL_NUM_ARGS));
  if (count !== parameters.length)
    throw mismatch(source, `takes ${count} parameters, and its signature gives ${parameters.length}`);

  return parameters.map((type, index) => {
    const about = (query: number) => cl.clGetKernelArgInfo.bind(cl, kernel, index, query);
    const space = askNumber(about(ARG_ADDRESS_QUALIFIER));
    const name = askText(about(ARG_TYPE_NAME)).replace(/^unsigned /, 'u');
    // Of a typedef, only the size can be checked.
    const fitsScalar = ({ names, bytes }: (typeof SCALARS)[NumericType]): boolean =>
      BUILT_IN_TYPE.test(name) ? names.includes(name) : cl.clSetKernelArg(kernel, index, bytes, wordOf('i64', 0)) === 0;
    const fits =
      type === 'pointer'
        ? space !== ADDRESS_PRIVATE && space !== ADDRESS_LOCAL && !/^image\dd/.test(name)
        : space === ADDRESS_PRIVATE && fitsScalar(SCALARS[type]);
    if (fits) return (askNumber(about(ARG_TYPE_QUALIFIER)) & TYPE_CONST) === 0;
    const [real, given] = [
      space === ADDRESS_LOCAL ? `__local ${name}` : name,
      type === 'pointer' ? 'a __global or __constant pointer' : SCALARS[type].names.join(' or '),
    ];
    throw mismatch(source, `takes ${real} as parameter ${index + 1}, and its signature gives ${given}`);
  });
}

function checkGroupSize(device: OpenClDevice, kernel: Handle, source: NativeSource): void {
  const { cl, handle, name } = device;
  const { groupSize, entry } = source;
  const sizes = askBytes(cl.clGetKernelWorkGroupInfo.bind(cl, kernel, handle, KERNEL_COMPILE_WORK_GROUP_SIZE));
  const required = groupSize.map((_, axis) => Number(sizes.readBigUInt64LE(8 * axis)));
  if (required[0] > 0 && required.join() !== groupSize.join())
    throw mismatch(source, `requires groups of ${required.join(' × ')}, and is given ${groupSize.join(' × ')}`);
  const limit = workItemLimitOf(device, kernel);
  if (groupSize[0] * groupSize[1] * groupSize[2] <= limit) return;
  const problem = `${name} runs ${entry} in groups of at most ${limit} lanes, not ${groupSize.join(' × ')}.`;
  throw new GpuActorsError('LIMIT_EXCEEDED', `${problem} Use a smaller group.`);
}

/** A native kernel takes no offsets, so a pointer into a buffer has to be a buffer. */
function bufferAt(device: OpenClDevice, { block, buffer, offset }: Place, temporaries: Temporaries): Handle {
  const { cl, name, alignmentBytes } = device;
  if (offset === 0 || offset === block.byteLength) return buffer;
  if (offset % alignmentBytes !== 0)
    throw invalid(`On ${name}, a native kernel's arrays start at multiples of ${alignmentBytes} bytes. Pass a copy.`);
  const region = BigUint64Array.from([offset, block.byteLength - offset], BigInt);
  return temporaries.add(
    create('pass an array', (status) => cl.clCreateSubBuffer(buffer, 0, BUFFER_CREATE_TYPE_REGION, region, status)),
  );
}

const invalid = (message: string) => new GpuActorsError('INVALID_ARGUMENT', message);

const mismatch = ({ entry, fileName }: NativeSource, problem: string) =>
  new GpuActorsError('COMPILE_ERROR', `${entry} in ${fileName} ${problem}. Make them agree.`);
