// Loads the native add-ons. Each is found at run time, beside the package or the bundle, and only once it is needed.

import { dirname } from 'node:path';
import { GpuActorsError } from './errors.js';
import { requireAtRunTime, RUNNING_FILE } from './installation.js';

const ADD_ONS = {
  koffi: {
    use: 'GPU drivers and storage need',
    remedy: "with optional dependencies. With no storage, device: 'cpu' runs without it.",
  },
  lmdb: {
    use: 'Storage needs',
    remedy: 'with optional dependencies. On Linux it needs musl or glibc 2.34, or else Python, make and g++.',
  },
};

export function loadAddOn<T>(name: keyof typeof ADD_ONS): T {
  try {
    return requireAtRunTime(name) as T;
  } catch (cause) {
    const { use, remedy } = ADD_ONS[name];
    // That is the user's choice, so `auto` may pass over the GPUs.
    if ((cause as NodeJS.ErrnoException).code === 'ERR_DLOPEN_DISABLED') {
      const message = `${use} the add-on ${name}, and add-ons are turned off. Drop --no-addons, or add --allow-addons.`;
      throw new GpuActorsError('UNSUPPORTED', message, { cause });
    }
    const [reason] = (cause as Error).message.split('\n');
    throw new GpuActorsError(
      'INSTALL_INCOMPLETE',
      `${use} the add-on ${name}, which cannot be loaded from ${dirname(RUNNING_FILE)} (${reason}). ` +
        `Run npm install ${name}@3 in that project, on this machine and ${remedy}`,
      { cause },
    );
  }
}

/**
 * Throws if an error means that an add-on or a file of the program is missing. That says nothing of the machine's
 * devices, so it must not be taken as a reason to use another one.
 */
export function throwIfIncomplete(error: unknown): void {
  const { code, message } = Object(error) as NodeJS.ErrnoException;
  if (code === 'INSTALL_INCOMPLETE') throw error;
  if (code !== 'MODULE_NOT_FOUND' && code !== 'ERR_MODULE_NOT_FOUND') return;
  throw new GpuActorsError(
    'INSTALL_INCOMPLETE',
    `A file of this program is missing (${message.split('\n')[0]}). Deploy all that the bundler wrote, or run npm install.`,
    { cause: error },
  );
}
