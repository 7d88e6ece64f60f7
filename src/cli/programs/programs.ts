// The device programs that a module's actors and kernels become, made with no device.

import type { MachineKernel } from '../../compiler/ir/machine.js';
import type { AnyBackend } from '../../device/backend.js';
import { CompiledKernel } from '../../device/kernel.js';
import { definitionOf } from '../../device/kernel-definition.js';
import { NativeKernel } from '../../device/native/kernel.js';
import type { Routine } from '../../device/routine.js';
import type { LaneLimits } from '../../engine/code/delivery.js';
import { bulkSource, messageSource, type RowSource } from '../../engine/code/row-source.js';
import { callsRoutine } from '../../engine/cpu/calls-kernel.js';
import { rowsRoutine } from '../../engine/cpu/rows-kernel.js';
import { WORK_PER_SLICE, CPU_SETTINGS } from '../../engine/cpu/settings.js';
import { ringRoutine } from '../../engine/gpu/ring-kernel.js';
import { ringLayoutOf } from '../../engine/gpu/ring-layout.js';
import { rowRoutines } from '../../engine/gpu/row-kernels.js';
import { GPU_SETTINGS, WORK_PER_POLL } from '../../engine/gpu/settings.js';
import { smallJobRoutine } from '../../engine/gpu/small-job-kernel.js';
import type { Analysis } from '../../engine/analysis.js';
import type { Method } from '../../engine/plan.js';
import { timerOrderOf } from '../../engine/timers/order.js';
import { serialTimersRoutine } from '../../engine/timers/serial-kernel.js';

export type DeviceKind = AnyBackend['kind'];

export interface Program {
  readonly name: string;
  /** Compiles it. */
  machine(): MachineKernel;
}

/** The actors' programs: one for single calls, one for each message in bulk, one for large rounds of sends, and one for timers. */
export function actorPrograms(analysis: Analysis, kind: DeviceKind): Program[] {
  const methods = analysis.plan.methods.filter((method): method is Method => method?.isTimer === false);
  return [
    { name: 'silo.calls', machine: () => singleCalls(analysis, kind).machine },
    ...methods.flatMap((method) => rowPrograms(method.label, analysis, bulkSource(analysis, method), kind)),
    ...(analysis.messages.recordTypes.length > 0
      ? rowPrograms('silo.sends', analysis, messageSource(analysis), kind)
      : []),
    ...(analysis.plan.methods.some((method) => method?.isTimer)
      ? [
          {
            name: 'silo.timers',
            machine: () => serialTimersRoutine(analysis, timerOrderOf(analysis), laneLimitsOf(kind)).machine,
          },
        ]
      : []),
  ];
}

const laneLimitsOf = (kind: DeviceKind): LaneLimits =>
  kind === 'cpu'
    ? { smallRound: CPU_SETTINGS.inlineRows, allowance: WORK_PER_SLICE.here }
    : { smallRound: GPU_SETTINGS.smallRound, allowance: WORK_PER_POLL };

function singleCalls(analysis: Analysis, kind: DeviceKind): Routine {
  if (kind === 'cpu') return callsRoutine(analysis, laneLimitsOf(kind));
  return ringRoutine(analysis, ringLayoutOf(analysis, GPU_SETTINGS.maxBurst), laneLimitsOf(kind));
}

function rowPrograms(name: string, analysis: Analysis, source: RowSource, kind: DeviceKind): Program[] {
  if (kind === 'cpu') return [{ name, machine: () => rowsRoutine(analysis, source).machine }];
  const { tickets, turns, longRuns } = rowRoutines(analysis, source, GPU_SETTINGS.longRun);
  const small = smallJobRoutine(analysis, source);
  const bySuffix = { '.small': small, '.tickets': tickets, '': turns, '.longRuns': longRuns };
  return Object.entries(bySuffix).flatMap(([suffix, routine]) =>
    routine ? [{ name: name + suffix, machine: () => routine.machine }] : [],
  );
}

/** A kernel's program. Of a native kernel, only its fallback is compiled here. */
export function kernelPrograms(name: string, kernel: unknown, kind: DeviceKind): Program[] {
  const definition = definitionOf(kernel);
  const isNative = definition instanceof NativeKernel;
  const compiled = isNative ? definition.compiledFallback() : definition;
  if (!(compiled instanceof CompiledKernel)) return [];
  return [{ name: isNative ? `${name}.fallback` : name, machine: () => compiled.routine().machineFor(kind) }];
}
