// `gpu-actors/backend`: what the author of a backend provider needs.
import './base/disposal.js';

export type {
  Address,
  AtomicOp,
  Immediate,
  Instruction,
  MachineFunction,
  MachineKernel,
  MachineOp,
  MachineType,
  NumericType,
  Operand,
  Register,
  Space,
  Visibility,
} from './compiler/ir/machine.js';
export type {
  AnyBackend,
  Backend,
  BackendProvider,
  CloseOptions,
  CpuBackend,
  DeviceFile,
  Extent,
  GpuBackend,
  GpuQueue,
  HostMemory,
  LaunchArguments,
  Marker,
  Memory,
  NativeSource,
  Program,
  Queue,
} from './device/backend.js';
export { conformanceTests, type ConformanceTest } from './device/conformance/suite.js';
export { getBackend, registerBackend } from './device/registry.js';
