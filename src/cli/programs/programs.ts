// The device programs that a module's actors and kernels become, made with no device.

import type { MachineKernel } from '../../compiler/ir/machine.js';
import type { AnyBackend } from '../../device/backend.js';
import { CompiledKernel } from '../../device/kernel.js';
import { definitionOf } from '../../device/kernel-definition.js';
import { NativeKernel } from '../../device/native/kernel.js';
import type { Routine } from '../../device/routine.js';
import { bulkSource, mailSource, type RowSource } from '../../engine/code/row-source.js';
import { callsRoutine } from '../../engine/cpu/calls-kernel.js';
import { rowsRoutine } from '../../engine/cpu/rows-kernel.js';
import { ALLOWANCE, CPU_SETTINGS } from '../../engine/cpu/settings.js';
import { ringRoutine } from '../../engine/gpu/ring-kernel.js';
import { ringLayoutOf } from '../../engine/gpu/ring-layout.js';
import { rowRoutines } from '../../engine/gpu/row-kernels.js';
import { GPU_SETTINGS, WORK_BETWEEN_LOOKS } from '../../engine/gpu/settings.js';
import { smallJobRoutine } from '../../engine/gpu/small-job-kernel.js';
import type { Wiring } from '../../engine/wiring.js';
import type { UserModule } from '../user-module.js';

type Kind = AnyBackend['kind'];

export interface Program {
  readonly name: string;
  /** Compiles it. */
  machine(): MachineKernel;
}

/** One for all single calls, one for each message in bulk, and one for large rounds of sent messages. */
export function actorPrograms(wiring: Wiring, kind: Kind): Program[] {
  const methods = wiring.plan.methods.filter((method) => method !== undefined);
  return [
    { name: 'silo.calls', machine: () => singleCalls(wiring, kind).machine },
    ...methods.flatMap((method) => rowPrograms(method.label, wiring, bulkSource(wiring, method), kind)),
    ...(wiring.mail.subjects.length > 0 ? rowPrograms('silo.sends', wiring, mailSource(wiring), kind) : []),
  ];
}

function singleCalls(wiring: Wiring, kind: Kind): Routine {
  if (kind === 'cpu') return callsRoutine(wiring, { smallRound: CPU_SETTINGS.inlineRows, allowance: ALLOWANCE.here });
  const { maxBurst, smallRound } = GPU_SETTINGS;
  return ringRoutine(wiring, ringLayoutOf(wiring, maxBurst), { smallRound, allowance: WORK_BETWEEN_LOOKS });
}

function rowPrograms(name: string, wiring: Wiring, source: RowSource, kind: Kind): Program[] {
  if (kind === 'cpu') return [{ name, machine: () => rowsRoutine(wiring, source).machine }];
  const { tickets, turns, longRuns } = rowRoutines(wiring, source, GPU_SETTINGS.longRun);
  const small = smallJobRoutine(wiring, source);
  const routines = {
    [`${name}.small`]: small,
    [`${name}.tickets`]: tickets,
    [name]: turns,
    [`${name}.longRuns`]: longRuns,
  };
  return Object.entries(routines).flatMap(([name, routine]) =>
    routine ? [{ name, machine: () => routine.machine }] : [],
  );
}

/** Of a native kernel, only its fallback is compiled here. */
export function kernelPrograms({ name, kernel }: UserModule['kernels'][number], kind: Kind): Program[] {
  const definition = definitionOf(kernel);
  const isNative = definition instanceof NativeKernel;
  const compiled = isNative ? definition.compiledFallback() : definition;
  if (!(compiled instanceof CompiledKernel)) return [];
  return [{ name: isNative ? `${name}.fallback` : name, machine: () => compiled.routine().machineFor(kind) }];
}
