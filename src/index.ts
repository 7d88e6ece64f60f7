import './base/disposal.js';

export type { CallOptions } from './base/deadline.js';
export type { DeviceDescription, DeviceInfo, DeviceUsage, MemoryKind, NativeLanguage } from './device/backend.js';
export type { Device, DeviceArray, DeviceName, Placed } from './device/device-types.js';
export type { Broker, BrokerStats, FallbackReport } from './device/broker/types.js';
export { sizeOf, toColumn, toRows } from './device/records.js';
export { openBroker, uploadFile } from './device/on-demand.js';
export type { UploadedArray } from './device/upload-file.js';
export { createRingBuffer, openRingBuffer } from './device/ring-buffer/open.js';
export type { RingBuffer, RingLoan, SharedRing } from './device/ring-buffer/types.js';
export { listDevices } from './device/discovery.js';
export type { Allocation, MemoryPool, PoolStats } from './device/pool-types.js';
export type {
  Group,
  Kernel,
  KernelArguments,
  KernelOptions,
  PerLane,
  Position,
  RunOptions,
} from './device/kernel-types.js';
export { actor } from './schema/actor.js';
export type { Actor, Contract, Handlers, Implementation, ReadonlyTurn, Turn } from './schema/actor-types.js';
export { GpuActorsError } from './base/errors.js';
export { testTurn } from './schema/test-turn.js';
export { array, bool, dense, f32, f64, i16, i32, i64, i8, struct, text, u16, u32, u64, u8 } from './schema/types.js';
export type {
  ArrayType,
  Column,
  Columns,
  ScalarType,
  StructType,
  TextType,
  SizedType,
  Type,
  UnsizedArrayType,
  Value,
  Values,
} from './schema/types.js';
export type { Input, Output, Owned, ReadonlyView, Sequence, View } from './schema/value-types.js';
export type { ActorRef, AllRef, BulkRef, DeadLetter, Replies } from './actors/types.js';
export { FloatAtomics } from './compiler/float-atomics.js';
export { groupKernel, kernel } from './device/kernel.js';
export type { Candidate, ClusterOptions, Placement } from './cluster/types.js';
export type { Logger } from './telemetry/logger.js';
export { connect, openDevice } from './silo/local-or-remote.js';
export type { SiloOptions } from './silo/types.js';
export { startSilo } from './start-silo.js';
export type { Diagnostic } from './device/native/diagnostics.js';
export { nativeKernel } from './device/native/kernel.js';
export { validateKernel } from './device/native/validate.js';
export { createCatalog } from './kernels/catalog/catalog.js';
export type { AnyCatalogEntry, Catalog, CatalogEntry, KernelFunction, Results } from './kernels/catalog/types.js';
export { Grain } from './grains/grain.js';
export type {
  CallFilter,
  Client,
  GrainCall,
  GrainClass,
  GrainContext,
  GrainOptions,
  GrainRef,
  Silo,
  Transaction,
} from './grains/types.js';
export type { Ranked, Scanned } from './actors/query-types.js';
export type { EventBatch, Gathered, Stream, StreamSource, Subscription } from './grains/streams/types.js';
