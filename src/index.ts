export { actor } from './schema/actor.js';
export type { Actor, Contract, Handlers, Implementation, Turn } from './schema/actor-types.js';
export { GpuActorsError } from './schema/errors.js';
export { array, bool, dense, f32, f64, i16, i32, i64, i8, struct, u16, u32, u64, u8 } from './schema/types.js';
export type { ArrayType, Type, View } from './schema/types.js';
