// Keeps V8 from optimising large WebAssembly modules. The kernels that hold hundreds of a test's cases run once, and
// optimising one goes on for many seconds after that, in gigabytes of memory.
import { setFlagsFromString } from 'node:v8';

const MAX_OPTIMISED_BYTES = 100_000;

// Without this, a module that has no dynamic tiering is optimised at once.
setFlagsFromString('--no-wasm-tier-up');

WebAssembly.Module = new Proxy(WebAssembly.Module, {
  construct(Module, [bytes]: [BufferSource]) {
    if (!(bytes?.byteLength > MAX_OPTIMISED_BYTES)) return new Module(bytes);
    setFlagsFromString('--no-wasm-dynamic-tiering');
    try {
      return new Module(bytes);
    } finally {
      setFlagsFromString('--wasm-dynamic-tiering');
    }
  },
});
