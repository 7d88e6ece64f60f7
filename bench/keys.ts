import { dense, u32, u64, type ScalarType } from 'gpu-actors';
import { random32BitKeys, random64BitKeys, type Workload } from './workload.js';

type KeyColumn = Uint32Array | BigUint64Array;

/** How a workload's actors are named in a silo. */
export type Keying = (workload: Workload) => {
  type: ScalarType<number | bigint, KeyColumn, 'u32' | 'u64'>;
  keys: KeyColumn;
};

export const denseKeys: Keying = ({ actors, keys }) => ({ type: dense(actors), keys });
export const hashed32: Keying = ({ keys }) => ({ type: u32, keys: random32BitKeys(keys) });
export const hashed64: Keying = ({ keys }) => ({ type: u64, keys: random64BitKeys(keys) });
