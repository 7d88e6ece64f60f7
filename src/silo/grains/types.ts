import type { CallOptions } from '../client-types.js';
import type { Grain } from './grain.js';

export type GrainKey = string | number;
export type GrainClass<G = Grain> = { new (): G; readonly id: string };
export type GrainRef<G> = { [K in keyof G as G[K] extends (...args: never[]) => Promise<unknown> ? K : never]: G[K] };
export type GrainCallOptions = CallOptions;

export interface GrainSiloOptions {
  grains?: object;
}

export interface GrainClient {
  stream(name: string): unknown;
}
