import type { Bindings } from '../../../src/device/c-library.js';
import type { DirectCalls, SlowCalls } from '../../../src/device/cuda/bindings.js';
import type { Driver } from '../../../src/device/cuda/driver.js';
import { createCuFile } from './cufile.js';
import type { Device } from './device.js';
import type { Machine } from './machine.js';

/** These wait for every kernel in the context. */
const WAITING = [
  ...['cuModuleLoadDataEx', 'cuModuleGetFunction', 'cuModuleUnload', 'cuMemFree_v2', 'cuMemHostUnregister'],
  ...['cuCtxSetLimit', 'cuCtxEnablePeerAccess', 'cuFileDriverOpen'],
];
const SLOW = ['cuInit', 'cuDevicePrimaryCtxRetain', 'cuDevicePrimaryCtxRelease_v2', ...WAITING];
/** These are what a queue does, which can always be put off. */
const QUEUEING = ['cuLaunchKernel', 'cuStreamQuery', 'cuMemcpyAsync', 'cuMemcpyHtoDAsync_v2', 'cuMemcpyDtoHAsync_v2'];
/** These can be put off only by a caller that can await, so they are noted and not refused. */
const ALLOCATING = [
  'cuStreamDestroy_v2',
  'cuEventDestroy_v2',
  'cuMemAlloc_v2',
  'cuMemAllocManaged',
  'cuMemHostRegister_v2',
  'cuMemHostGetDevicePointer_v2',
  'cuMemsetD8Async',
  'cuStreamCreate',
];

type Call = (...args: unknown[]) => unknown;

/** The context that is current for the calls of the simulated driver. */
interface CurrentContext {
  get(): Device | undefined;
  set(device: Device | undefined): void;
}

const wrapEach = (calls: object, wrap: (name: string, call: Call) => Call) =>
  Object.fromEntries(Object.entries(calls).map(([name, call]) => [name, wrap(name, call as Call)]));

/** Gives the driver's calls as the event loop and as other threads may make them. Each thread has its own context. */
export function splitByThread(machine: Machine, calls: DirectCalls & SlowCalls, current: CurrentContext) {
  const refuse = (message: string): never => {
    throw (current.get() ?? machine.devices[0]).refuse(new Error(message));
  };

  const direct = wrapEach(calls, (name, call) => {
    if (SLOW.includes(name)) return () => refuse(`${name} would block the event loop.`);
    if (ALLOCATING.includes(name)) {
      return (...args) => {
        if (current.get()?.lockHolders) machine.callsBehindLock.push(name);
        if (name === 'cuMemHostRegister_v2') machine.bytesPinnedDirectly += args[1] as number;
        return call(...args);
      };
    }
    if (!QUEUEING.includes(name)) return call;
    return (...args) =>
      current.get()?.lockHolders ? refuse(`${name} may wait for a lock that another thread holds.`) : call(...args);
  });

  function startThread(...libraries: Bindings[]) {
    const thread = machine.startThread();
    let own: Device | undefined;
    const usesCuFile = libraries.some(({ prototypes }) => 'cuFileRead' in prototypes);
    const bound = { ...calls, ...(usesCuFile && createCuFile(machine, current.get)) };
    const isBroken = usesCuFile && machine.settings.cuFile === 'missing';
    const onThread = wrapEach(bound, (name, call) => (...args) => {
      if (isBroken) return Promise.reject(new Error('The thread failed.', { cause: new Error('no such library') }));
      if (name === 'cuFileDriverOpen' && machine.settings.cuFile === 'never starts') return new Promise(() => {});
      const locked = WAITING.includes(name) || name === 'cuMemHostRegister_v2' ? own : undefined;
      if (locked) locked.lockHolders++;
      return thread.call(() => {
        const eventLoops = current.get();
        current.set(own);
        try {
          return call(...args);
        } finally {
          own = current.get();
          current.set(eventLoops);
          if (locked) locked.lockHolders--;
        }
      });
    });
    return { ...onThread, unref: () => machine.threadsGivenUp++ };
  }

  return { ...direct, startThread } as unknown as Omit<Driver, 'listsKernelModules' | 'hostAddressOf' | 'bufferAt'>;
}
