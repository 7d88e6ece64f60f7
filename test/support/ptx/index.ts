// An interpreter of the PTX that the compiler emits, for tests on machines with no GPU.
import type { Launch, LaunchOptions, Module } from './types.js';

export type { GlobalMemory, Launch, LaunchOptions, Module } from './types.js';

/** Throws on anything outside the subset. */
export declare function parsePtx(text: string): Module;
export declare function startLaunch(module: Module, options: LaunchOptions): Launch;
