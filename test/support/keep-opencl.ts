// Keeps OpenCL's context open from one file to the next, in the processes that files share. PoCL reads its whole library
// of built-in functions for each new context, which takes as long as a dozen small programs do.
// In a file that has a process of its own, a context is released as it is for users.
import { Context } from '../../src/device/opencl/context.js';

Context.prototype.release = () => {};
