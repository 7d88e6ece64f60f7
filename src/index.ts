// `gpu-actors`. Beside each function are the types that a caller needs to annotate its parameters and results.

import './base/disposal.js';

export { GpuActorsError, type ErrorCode } from './base/errors.js';

// Types of data
export {
  array,
  bool,
  dense,
  f32,
  f64,
  i16,
  i32,
  i64,
  i8,
  list,
  map,
  oneOf,
  optional,
  set,
  struct,
  text,
  u16,
  u32,
  u64,
  u8,
  uuid,
} from './schema/types.js';
export type {
  ArrayType,
  ListType,
  MapType,
  OneOfType,
  OptionalType,
  ScalarType,
  SetType,
  SizedType,
  StructType,
  TextType,
  Type,
  UnsizedArrayType,
  UuidType,
} from './schema/types.js';
export type { Column, Columns, Fields, Value, Values } from './schema/types.js';
export type { Input, Output, Owned, ReadonlyView, Sequence, View } from './schema/value-types.js';
export { sizeOf, toColumn, toRows } from './device/records.js';

// Actors
export { actor } from './schema/actor.js';
export type { Actor, Contract, Implementation, ImplementOptions } from './schema/actor-types.js';
export type { Answers, Handlers, ReadonlyTimer, ReadonlyTurn, StoredState, Timer, Turn } from './schema/actor-types.js';
export { testTurn, type TestTurnValues } from './schema/test-turn.js';
export type { CallOptions } from './base/deadline.js';
export type { ActorCallOptions, ActorRef, AllRef, BulkRef, Replies, Rows, SendRef } from './actors/types.js';
export type { DeadLetter } from './engine/dead-letters.js';
export type { FilterOptions, QueriedActor, ScanOptions, TopOptions, Where } from './actors/query-types.js';
export type { Amount, BigAmount, Ranked, Scanned } from './actors/query-types.js';

// Grains and streams
export { Grain } from './grains/types.js';
export type { GrainClass, GrainContext, GrainKey, GrainOptions, GrainRef, Schedule } from './grains/types.js';
export type { CallFilter, GrainCall, GrainCallOptions, RequestContext, Transaction } from './grains/types.js';
export type { GrainSiloOptions, Hosted } from './grains/types.js';
export type { EventBatch, Gathered, Stream, StreamSource, Subscription } from './grains/streams/types.js';
export type { GatherOptions, PublishOptions, ReadOptions } from './grains/streams/types.js';

// Silos and clusters
export { startSilo, type RealTimeSilo } from './start-silo.js';
export { connect, openDevice } from './silo/local-or-remote.js';
export type { SiloOptions } from './silo/types.js';
export type { Client, Silo } from './grains/types.js';
export type { Candidate, ClusterOptions, ConnectOptions, PlacedShard, Placement } from './cluster/types.js';
export type { DeviceTraits, WantedDevice } from './schema/wanted-device.js';
export type { Logger } from './telemetry/logger.js';
export type { EndpointOptions, TelemetryOptions } from './telemetry/options.js';

// Devices and their memory
export { listDevices } from './device/discovery.js';
export type { DeviceDescription, DeviceInfo, DeviceUsage, MemoryKind, NativeLanguage } from './device/backend.js';
export type { AllocateOptions, CopyRange, DeviceArray, Placed } from './device/device-types.js';
export type { Device, DeviceName, OpenOptions } from './device/device-types.js';
export type { DeviceNeeds } from './device/needs.js';
export type { Allocation, MemoryPool, PoolLimits, PoolStats } from './device/pool-types.js';
export { openBroker, uploadFile } from './device/on-demand.js';
export type { Broker, BrokerOptions, BrokerStats, FallbackReport, Job, JobOptions } from './device/broker/types.js';
export type { UploadedArray, UploadFileOptions } from './device/upload-file.js';
export { createRingBuffer, openRingBuffer } from './device/ring-buffer/open.js';
export type { RingBuffer, RingBufferOptions, RingLoan, SharedRing } from './device/ring-buffer/types.js';

// Kernels
export { groupKernel, kernel } from './device/kernel.js';
export type { Kernel, KernelArguments, KernelBody, KernelOptions, Position } from './device/kernel-types.js';
export type { Group, GroupKernelBody, GroupKernelOptions, PerLane } from './device/kernel-types.js';
export type { LaunchSize, RunOptions } from './device/kernel-types.js';
export { FloatAtomics } from './compiler/float-atomics.js';
export { nativeKernel } from './device/native/kernel.js';
export { validateKernel } from './device/native/validate.js';
export type { NativeCode, NativeKernelOptions, ValidateOptions } from './device/native/types.js';
export type { Diagnostic } from './device/native/diagnostics.js';
export { createCatalog } from './kernels/catalog/catalog.js';
export type { AnyCatalogEntry, Catalog, CatalogEntry, KernelFunction, Results } from './kernels/catalog/types.js';
export type { OnDeviceOptions, Signature } from './kernels/catalog/types.js';
