import type { Handle, Out, Status } from '../../../src/device/c-library.js';
import type { DirectCalls, SlowCalls } from '../../../src/device/cuda/bindings.js';
import type { Driver } from '../../../src/device/cuda/driver.js';
import {
  DEFAULT_STACK_BYTES,
  LANES_PER_COMPUTE_UNIT,
  type Device,
  type Shape,
  type Stream,
  type StreamEntry,
} from './device.js';
import { splitByThread } from './split.js';
import type { Machine } from './machine.js';
import { loadPtx, type LoadedModule } from './modules.js';

// Written out apart from the backend's constants, so that a slip in either shows.
const STATUS = {
  success: 0,
  invalidValue: 1,
  outOfMemory: 2,
  noDevice: 100,
  invalidPtx: 218,
  notReady: 600,
  noBinaryForGpu: 209,
  peerAccessAlreadyEnabled: 704,
  alreadyRegistered: 712,
};
const TEXTS: Record<Status, string> = {
  1: 'invalid argument',
  2: 'out of memory',
  218: 'a PTX JIT compilation failed',
  700: 'an illegal memory access was encountered',
};
const CONTEXT_BASE = 0x1000;
const MAX_STREAM_ENTRIES = 1024;

interface Resources {
  stream: Stream;
  /** A wait refers to the recording that was the latest when the wait was queued. */
  event: { isTimed: boolean; recording?: { isDone: boolean; atNs: number } };
  /** It serves as the handle of one of its entries too. */
  module: LoadedModule & { name: string };
}

/**
 * The driver API over simulated devices. Where the real driver would fail for lack of memory or after a fault, it gives
 * that status. Where the caller is at fault, it throws.
 */
export function createDriver(machine: Machine): Driver {
  const { settings, host, resources, counts } = machine;
  /** The context of the thread whose call is running. */
  let current: Device | undefined;
  let nextHandle = 0x10000;

  function give<T>(out: Out<T>, value: T): Status {
    out[0] = value;
    return STATUS.success;
  }

  function create<K extends keyof Resources>(out: Out, kind: K, value: Resources[K]): Status {
    resources.set(++nextHandle, { kind, value, device: current! });
    return give(out, nextHandle);
  }

  function get<K extends keyof Resources>(kind: K, handle: Handle, device = current): Resources[K] {
    const resource = resources.get(handle);
    if (resource?.kind !== kind) throw new Error(`There is no ${kind} with the handle ${handle}.`);
    if (resource.device !== device) throw new Error(`The ${kind} belongs to a context that is not current.`);
    return resource.value as Resources[K];
  }

  function enqueue(stream: Handle, work: StreamEntry): Status {
    if (get('stream', stream).push(work) > MAX_STREAM_ENTRIES) throw new Error('A full stream blocks its caller.');
    machine.wake();
    return STATUS.success;
  }

  /** A call that still works after a refusal, so that a test can clean up. */
  const releasing =
    <A extends unknown[]>(call: (device: Device, ...args: A) => Status | void) =>
    (...args: A): Status => {
      if (!current?.retained) throw machine.devices[0].refuse(new Error('No context is current.'));
      if (machine.fault) return machine.fault;
      try {
        return call(current, ...args) ?? STATUS.success;
      } catch (error) {
        throw current.refuse(error as Error);
      }
    };

  const inContext =
    <A extends unknown[]>(call: (device: Device, ...args: A) => Status | void) =>
    (...args: A): Status => {
      if (current?.refusal) throw current.refusal;
      const status = machine.takeFailure() ?? releasing(call)(...args);
      if (current?.refusal) throw current.refusal;
      return status;
    };

  function allocate(device: Device, out: Out, byteLength: number): Status {
    if (byteLength === 0) return STATUS.invalidValue;
    if (byteLength > device.freeBytes()) return STATUS.outOfMemory;
    return give(out, device.memory.allocate(byteLength, 1 + Math.floor(machine.random() * 255)));
  }

  function copy(device: Device, target: number, source: number, byteLength: number, stream: Handle): Status {
    const [toHost, fromHost] = [target, source].map((address) => device.memory.isOnHost(address));
    counts.copies++;
    counts[toHost ? 'bytesToHost' : fromHost ? 'bytesToDevice' : 'bytesWithinDevice'] += byteLength;
    return enqueue(stream, device.copy(target, source, byteLength));
  }

  function loadModule(
    device: Device,
    out: Out,
    ptx: string | Uint8Array,
    options: Int32Array,
    values: BigUint64Array,
  ): Status {
    device.drain('cuModuleLoadDataEx');
    if (typeof ptx !== 'string') {
      // The interpreter cannot run machine code.
      machine.refusedCubins.push(ptx);
      return STATUS.noBinaryForGpu;
    }
    const option = (which: number) => Number(values[options.indexOf(which)]);
    const log = host.bytes(option(5), option(6));
    const complaint = machine.takeJitLog();
    const module = complaint === undefined ? loadPtx(ptx) : { log: complaint };
    if ('entry' in module) return create(out, 'module', { ...module, name: 'main' });
    log.set(Buffer.from(`${module.log}\0`).subarray(0, log.length));
    return STATUS.invalidPtx;
  }

  function launch(device: Device, entry: Handle, shape: Shape, sharedBytes: number, stream: Handle, pointers: number) {
    const module = get('module', entry);
    const parsed = module.entry(module.name, sharedBytes)!;
    const { parameterSizes, maxGroupSize } = parsed;
    const fits = (extent: readonly number[], limits: number[]) =>
      extent.every((n, axis) => n >= 1 && n <= limits[axis]);
    if (!fits(shape.groups, [2 ** 31 - 1, 65535, 65535]) || !fits(shape.lanes, [1024, 1024, 64]))
      return STATUS.invalidValue;
    if (shape.lanes[0] * shape.lanes[1] * shape.lanes[2] > maxGroupSize) return STATUS.invalidValue;
    if (module.localBytes > device.stackBytes)
      throw new Error('A launch that grows local memory waits for all kernels.');
    const parameterBytes = new Uint8Array(8 * parameterSizes.length);
    parameterSizes.forEach((size, index) => {
      const pointer = Buffer.from(host.bytes(pointers + 8 * index, 8)).readBigUInt64LE();
      parameterBytes.set(host.bytes(Number(pointer), size), 8 * index);
    });
    counts.launches++;
    return enqueue(stream, device.launch(parsed, shape, parameterBytes));
  }

  const calls: DirectCalls & SlowCalls = {
    cuInit: () => (settings.devices === 0 ? STATUS.noDevice : STATUS.success),
    cuGetErrorString: (status, text) => (status in TEXTS ? give(text, TEXTS[status]) : STATUS.invalidValue),

    cuDeviceGetCount: (out) => give(out, settings.devices),
    cuDeviceGet: (out, ordinal) => give(out, ordinal),
    cuDeviceGetName: (name, byteLength) => {
      name.subarray(0, byteLength).set(Buffer.from('PTX interpreter (no GPU)\0'));
      return STATUS.success;
    },
    cuDeviceGetAttribute: (out, attribute) => {
      const { computeUnits, architecture, hasConcurrentManagedAccess } = settings;
      const value = {
        1: 1024,
        8: 49152,
        16: computeUnits,
        39: LANES_PER_COMPUTE_UNIT,
        75: Math.floor(architecture / 10),
        76: architecture % 10,
        89: +hasConcurrentManagedAccess,
      }[attribute];
      return value === undefined ? STATUS.invalidValue : give(out, value);
    },
    cuDeviceTotalMem_v2: (out) => give(out, settings.memoryLimitBytes),
    cuDeviceGetPCIBusId: (id, byteLength, ordinal) => {
      // No real device is in this domain, so a real NVML finds none.
      id.subarray(0, byteLength).set(Buffer.from(`ffff:0${ordinal}:00.0\0`));
      return STATUS.success;
    },
    cuDeviceCanAccessPeer: (out, device, peer) => give(out, +(settings.hasPeerAccess && device !== peer)),
    cuDevicePrimaryCtxRetain: (out, ordinal) => {
      if (machine.devices[ordinal].retained++ === 0) machine.contextsCreated++;
      return give(out, CONTEXT_BASE + ordinal);
    },
    cuDevicePrimaryCtxRelease_v2: (ordinal) => {
      const device = machine.devices[ordinal];
      if (--device.retained > 0) return STATUS.success;
      device.stackBytes = DEFAULT_STACK_BYTES;
      device.peers.clear();
      for (const other of machine.devices) other.peers.delete(device);
      if (current === device) current = undefined;
      return STATUS.success;
    },
    cuCtxSetCurrent: (context) => {
      current = machine.devices[context - CONTEXT_BASE];
      return STATUS.success;
    },
    cuCtxGetLimit: inContext((device, out, limit) =>
      limit === 0 ? give(out, device.stackBytes) : STATUS.invalidValue,
    ),
    cuCtxSetLimit: releasing((device, limit, stackBytes) => {
      device.drain('cuCtxSetLimit');
      if (limit !== 0) return STATUS.invalidValue;
      if (stackBytes > device.stackBytes && device.freeBytes(stackBytes) < 0) return STATUS.outOfMemory;
      device.stackBytes = stackBytes;
      return STATUS.success;
    }),
    cuCtxEnablePeerAccess: inContext((device, context) => {
      const peer = machine.devices[context - CONTEXT_BASE];
      if (!settings.hasPeerAccess || peer === device) throw new Error('The device cannot reach that peer.');
      if (device.peers.has(peer)) return STATUS.peerAccessAlreadyEnabled;
      for (const waitedFor of [device, peer]) waitedFor.drain('cuCtxEnablePeerAccess');
      device.peers.add(peer);
      return STATUS.success;
    }),

    cuModuleLoadDataEx: inContext((device, out, ptx, count, options, values) =>
      loadModule(device, out, ptx, options.subarray(0, count), values),
    ),
    cuModuleGetFunction: inContext((device, out, handle, name) => {
      device.drain('cuModuleGetFunction');
      const module = get('module', handle);
      module.name = name;
      return module.entry(name, 0) ? give(out, handle) : STATUS.invalidValue;
    }),
    cuFuncGetAttribute: inContext((_, out, attribute, handle) => {
      const { entry, name, localBytes } = get('module', handle);
      if (attribute === 3) return give(out, localBytes);
      return attribute === 0 ? give(out, entry(name, 0)!.maxGroupSize) : STATUS.invalidValue;
    }),
    cuModuleUnload: releasing((device, module) => {
      get('module', module);
      device.drain('cuModuleUnload');
      resources.delete(module);
    }),

    cuMemAlloc_v2: inContext(allocate),
    cuMemAllocManaged: inContext((device, out, byteLength, flags) => {
      if (!settings.hasConcurrentManagedAccess) throw new Error('Touching managed memory here can end the process.');
      return flags === 1 ? allocate(device, out, byteLength) : STATUS.invalidValue;
    }),
    cuMemGetInfo_v2: inContext((device, free, total) => {
      give(free, device.freeBytes());
      give(total, settings.memoryLimitBytes);
    }),
    cuMemFree_v2: releasing((device, address) => device.free('cuMemFree', device.memory.allocationAt(address))),
    cuMemHostRegister_v2: inContext(({ memory }, hostAddress, byteLength, flags) => {
      if (!(flags & 2)) throw new Error('Registered memory must be mapped into the device.');
      const registered = memory.mappings.filter(({ value }) => value.hostAddress !== undefined);
      if (registered.some(({ value }) => value.hostAddress === hostAddress)) return STATUS.alreadyRegistered;
      if (registered.length >= settings.maxRegistrations) return STATUS.outOfMemory;
      memory.register(hostAddress, host.bytes(hostAddress, byteLength));
      return STATUS.success;
    }),
    cuMemHostGetDevicePointer_v2: inContext(({ memory }, out, hostAddress) =>
      give(out, memory.translate(hostAddress, 1)),
    ),
    cuMemHostUnregister: releasing((device, hostAddress) =>
      device.free('cuMemHostUnregister', device.memory.mappingOf(device.memory.translate(hostAddress, 1), 1)),
    ),

    cuStreamCreate: inContext((device, out, flags) => {
      if (flags !== 1) throw new Error('Streams must be non-blocking.');
      const stream: Stream = [];
      device.streams.add(stream);
      return create(out, 'stream', stream);
    }),
    cuStreamQuery: inContext((device, stream) => {
      machine.onQuery(device);
      return get('stream', stream).length === 0 ? STATUS.success : STATUS.notReady;
    }),
    cuStreamWaitEvent: inContext((_, stream, event) => {
      // The event may be another device's, which then has to move too.
      const owner = resources.get(event)?.device;
      const { recording } = get('event', event, owner);
      if (recording && owner !== current) while (!recording.isDone && owner!.isBusy) owner!.advance(1000);
      if (!recording) throw new Error('A stream waits for an event that has not been recorded, which orders nothing.');
      return enqueue(stream, { uses: [], isBlocked: () => !recording.isDone, step: () => true });
    }),
    cuStreamDestroy_v2: releasing((device, handle) => {
      const stream = get('stream', handle);
      resources.delete(handle);
      // Work that is already queued still runs.
      if (stream.length === 0) device.streams.delete(stream);
      else stream.push({ uses: [], step: () => device.streams.delete(stream) });
      if (device.streams.size === 0) device.refusal = undefined;
    }),
    cuEventCreate: inContext((_, out, flags) => create(out, 'event', { isTimed: !(flags & 2) })),
    cuEventRecord: inContext((device, event, stream) => {
      const recording = (get('event', event).recording = { isDone: false as boolean, atNs: 0 });
      const step = () => {
        recording.atNs = device.clockNs;
        return (recording.isDone = true);
      };
      return enqueue(stream, { uses: [], step });
    }),
    cuEventElapsedTime: inContext((_, out, ...events) => {
      const [start, end] = events.map((event) => get('event', event));
      if (!start.isTimed || !end.isTimed) throw new Error('An event that is timed was made without a clock.');
      if (!start.recording?.isDone || !end.recording?.isDone) return STATUS.notReady;
      return give(out, (end.recording.atNs - start.recording.atNs) / 1e6);
    }),
    cuEventQuery: inContext((device, event) => {
      machine.onQuery(device);
      return get('event', event).recording?.isDone === false ? STATUS.notReady : STATUS.success;
    }),
    cuEventDestroy_v2: releasing((_, event) => {
      get('event', event);
      resources.delete(event);
    }),

    // A copy from or to memory that is not registered would block, so `translate` refuses it.
    cuMemcpyHtoDAsync_v2: inContext((device, address, hostAddress, byteLength, stream) =>
      copy(device, address, device.memory.translate(hostAddress, byteLength), byteLength, stream),
    ),
    cuMemcpyDtoHAsync_v2: inContext((device, hostAddress, address, byteLength, stream) =>
      copy(device, device.memory.translate(hostAddress, byteLength), address, byteLength, stream),
    ),
    cuMemcpyAsync: inContext(copy),
    cuMemsetD8Async: inContext((device, address, byte, byteLength, stream) => {
      counts.fills++;
      return enqueue(stream, device.fill(address, byte, byteLength));
    }),
    cuLaunchKernel: inContext((device, entry, x, y, z, lanesX, lanesY, lanesZ, sharedBytes, stream, pointers) =>
      launch(device, entry, { groups: [x, y, z], lanes: [lanesX, lanesY, lanesZ] }, sharedBytes, stream, pointers),
    ),
  };

  return {
    listsKernelModules: () => settings.listsKernelModules,
    hostAddressOf: (buffer) => host.addressOf(buffer),
    bufferAt: (address) => current!.memory.share(address),
    ...splitByThread(machine, calls, { get: () => current, set: (device) => (current = device) }),
  };
}
