import { throwIfIncomplete } from '../../base/add-ons.js';
import { MIN_PARAMETER_BYTES } from '../../compiler/emit/opencl/target.js';
import type { Handle, Out, Status } from '../c-library.js';
import { noDevice } from '../checks.js';
import { idleThread } from './builder.js';
import { libraryName, loadLibrary, type Library } from './library.js';
import { askNumber, askText, type Inquiry } from './status.js';

/** What a device's driver says of it, which includes all that an `OpenClTarget` has. */
export type OpenClDevice = Exclude<ReturnType<typeof examine>, string>;

/** The `CL_DEVICE_…` queries. */
export const DEVICE = {
  type: 0x1000,
  vendorId: 0x1001,
  computeUnits: 0x1002,
  maxWorkGroupSize: 0x1004,
  maxWorkItemSizes: 0x1005,
  maxMemAllocSize: 0x1010,
  maxParameterSize: 0x1017,
  memBaseAddrAlign: 0x1019,
  singleFpConfig: 0x101b,
  globalMemSize: 0x101f,
  localMemSize: 0x1023,
  endianLittle: 0x1026,
  available: 0x1027,
  compilerAvailable: 0x1028,
  name: 0x102b,
  driverVersion: 0x102d,
  profile: 0x102e,
  version: 0x102f,
  extensions: 0x1030,
  hostUnifiedMemory: 0x1035,
  openClCVersion: 0x103d,
  svmCapabilities: 0x1053,
} as const;

const [TYPE_CPU, TYPE_GPU, TYPE_ALL] = [2, 4, 0xffff_ffff];
const [FP_DENORM, FP_CORRECTLY_ROUNDED_DIVIDE_SQRT] = [1, 1 << 7];
const [VENDOR_AMD, VENDOR_NVIDIA] = [0x1002, 0x10de];
const SVM_SYSTEM_AND_ATOMICS = (1 << 2) | (1 << 3);
const MAX_LISTED = 256;
const KINDS = ['gpu', 'accelerator', 'cpu'];

/** Kept, since the loader looks for drivers only once in a process. */
let listing: ReturnType<typeof listHandles> | undefined;

/** Every platform's usable devices, GPUs first. It throws `DEVICE_NOT_FOUND` rather than give none. */
export async function findDevices(): Promise<OpenClDevice[]> {
  const cl = loadOrExplain();
  const found = (await (listing ??= listHandles())).map(([platform, handle]) => examine(cl, platform, handle));
  const devices = found.filter((each) => typeof each !== 'string');
  if (devices.length > 0) return devices.sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
  throw noDevice(
    found.length > 0 ? `No OpenCL device can be used: ${found.join('; ')}.` : 'OpenCL lists no device.',
    "Install your GPU's OpenCL driver and see what clinfo reports",
  );
}

export async function findDevice(ordinal: number): Promise<OpenClDevice> {
  const devices = await findDevices();
  if (devices[ordinal]) return devices[ordinal];
  const names = devices.map(({ name }, index) => `'opencl:${index}' (${name})`);
  throw noDevice(`There is no 'opencl:${ordinal}'.`, `Use ${names.join(' or ')}`);
}

function loadOrExplain(): Library {
  try {
    return loadLibrary();
  } catch (cause) {
    throwIfIncomplete(cause);
    const problem = `${libraryName()} could not be loaded (${(cause as Error).message}).`;
    throw noDevice(problem, "Install an OpenCL loader and your GPU's OpenCL driver", cause as Error);
  }
}

/** Lists every platform's devices on a thread, since that loads and starts the drivers. */
async function listHandles(): Promise<(readonly [platform: Handle, device: Handle])[]> {
  const thread = idleThread();
  const lists = (await handlesFrom(thread.clGetPlatformIDs)).map(async (platform) => {
    const devices = await handlesFrom((...list) => thread.clGetDeviceIDs(platform, TYPE_ALL, ...list));
    return devices.map((device) => [platform, device] as const);
  });
  return (await Promise.all(lists)).flat();
}

/** The handles that a call lists. OpenCL reports an empty list as an error. */
async function handlesFrom(
  call: (room: number, list: BigUint64Array, count: Out) => Promise<Status>,
): Promise<Handle[]> {
  const [list, count] = [new BigUint64Array(new SharedArrayBuffer(8 * MAX_LISTED)), [0] as Out];
  return (await call(MAX_LISTED, list, count)) === 0 ? Array.from(list.subarray(0, count[0]), Number) : [];
}

/** Describes a device, or says why it cannot be used. It never throws, so that a broken driver hides no other's. */
function examine(cl: Library, platform: Handle, handle: Handle) {
  const about = (query: number): Inquiry => cl.clGetDeviceInfo.bind(cl, handle, query);
  const [number, text] = [(query: number) => askNumber(about(query)), (query: number) => askText(about(query))];
  try {
    const name = text(DEVICE.name);
    if (!number(DEVICE.available) || !number(DEVICE.compilerAvailable)) return `${name} is unavailable`;
    if (/^OpenCL C 1\.[01]\b/.test(text(DEVICE.openClCVersion))) return `${name} is older than OpenCL 1.2`;
    if (text(DEVICE.profile) !== 'FULL_PROFILE') return `${name} has only the embedded profile`;
    if (!number(DEVICE.endianLittle)) return `${name} is big-endian`;
    const extensions = new Set(text(DEVICE.extensions).split(' '));
    const [type, f32] = [number(DEVICE.type), number(DEVICE.singleFpConfig)];
    const [version, maxParameterBytes] = [text(DEVICE.version), number(DEVICE.maxParameterSize)];
    if (maxParameterBytes < MIN_PARAMETER_BYTES) return `${name} takes only ${maxParameterBytes} bytes of parameters`;
    const kind = type & TYPE_GPU ? 'gpu' : type & TYPE_CPU ? 'cpu' : 'accelerator';
    const gpuVendor = kind === 'gpu' ? number(DEVICE.vendorId) : 0;
    const svm = kind === 'cpu' && !version.startsWith('OpenCL 1.') ? number(DEVICE.svmCapabilities) : 0;
    return {
      cl,
      platform,
      handle,
      name,
      kind,
      computeUnits: number(DEVICE.computeUnits),
      memoryBytes: number(DEVICE.globalMemSize),
      maxBufferBytes: number(DEVICE.maxMemAllocSize),
      /** A part of a buffer can be passed as a buffer only if it starts at a multiple of this. */
      alignmentBytes: number(DEVICE.memBaseAddrAlign) / 8,
      /** Whether its memory is the host's, as a CPU's or an integrated GPU's is. */
      unifiedMemory: number(DEVICE.hostUnifiedMemory) !== 0,
      /** Whether it is a CPU that promises its running kernels the host's atomic stores, in any host memory. */
      sharesHostAtomics: (svm & SVM_SYSTEM_AND_ATOMICS) === SVM_SYSTEM_AND_ATOMICS,
      /** NVIDIA's guide promises to pin only memory that its driver allocates. */
      pinsOnlyItsOwnMemory: gpuVendor === VENDOR_NVIDIA,
      /** PoCL 3.1 turns some loops that have barriers into endless ones, and no release before 7 is known to be right. */
      miscompilesBarriers: kind === 'cpu' && /pocl/i.test(version) && parseInt(text(DEVICE.driverVersion)) < 7,
      f64: extensions.has('cl_khr_fp64'),
      f32Subnormals: (f32 & FP_DENORM) !== 0,
      f32ExactDivision: (f32 & FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) !== 0,
      atomics64: extensions.has('cl_khr_int64_base_atomics') && extensions.has('cl_khr_int64_extended_atomics'),
      // See "volatile" in PTX's memory consistency model, and in LLVM's memory model for AMDGPU.
      volatileIsAtomic: gpuVendor === VENDOR_AMD || gpuVendor === VENDOR_NVIDIA,
      maxParameterBytes,
      maxSharedBytes: number(DEVICE.localMemSize),
      maxWorkItems: Math.min(number(DEVICE.maxWorkGroupSize), number(DEVICE.maxWorkItemSizes)),
    } as const;
  } catch (error) {
    return `a device does not answer (${(error as Error).message})`;
  }
}
