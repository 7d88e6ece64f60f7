// gpu.js depends on a native OpenGL build, so it is no dependency here. Its self-contained bundle is fetched on demand.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { Unavailable } from './row.js';

export const GPU_JS_VERSION = '2.16.0';

const BUNDLE = 'package/dist/gpu-browser.js';
const FETCH_LIMIT_MS = 60_000;

/** Compiles a kernel for gpu.js's `cpu` mode. The source is text, so that no build tool rewrites it. */
export function gpuJsKernel<Result>(source: string, settings: object): (...args: unknown[]) => Result {
  const folder = resolve('.tools', `gpu.js-${GPU_JS_VERSION}`);
  if (!existsSync(join(folder, BUNDLE))) {
    try {
      mkdirSync(folder, { recursive: true });
      const options = { cwd: folder, stdio: 'pipe', timeout: FETCH_LIMIT_MS } as const;
      execFileSync('npm', ['pack', '--ignore-scripts', `gpu.js@${GPU_JS_VERSION}`], options);
      execFileSync('tar', ['-xzf', `gpu.js-${GPU_JS_VERSION}.tgz`, 'package/package.json', BUNDLE], options);
    } catch (error) {
      throw new Unavailable(`This baseline needs gpu.js, which could not be fetched: ${String(error).split('\n')[0]}`);
    }
  }
  const { GPU } = createRequire(import.meta.url)(join(folder, BUNDLE));
  return new GPU({ mode: 'cpu' }).createKernel(source, settings);
}
