import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Builder } from './ir/builder.js';
import { walkInstructions, type Instruction, type MachineFunction, type MachineKernel } from './ir/machine.js';
import type { Statement, Temp, TypedKernel } from './ir/typed.js';
import { insertChecks } from './passes/checks.js';
import { removeDeadCode } from './passes/dead-code.js';
import { findExactlyNeeded } from './passes/demand.js';
import { placeLaneArrays } from './passes/lane-arrays.js';
import { Lowering, registerType } from './passes/lower/lower.js';
import { analyseRanges } from './passes/ranges/analyse.js';
import { splitVariables } from './passes/split-variables.js';

const CACHE_BYTES = 32 << 20;

/** Compiled kernels, by the hash of their typed form, which holds every captured value and option. */
const cache = new LRUCache<string, MachineKernel>({ maxSize: CACHE_BYTES });

/**
 * Runs the passes that turn a typed kernel into a machine kernel. Equal kernels return the same object, so emitters can
 * cache by identity. The result runs on any target, unless `lanesKeepState` asks for a faster form for GPUs.
 */
export function compile(kernel: TypedKernel, lanesKeepState = false): MachineKernel {
  const { constants, ...code } = { ...kernel, lanesKeepState };
  const text = JSON.stringify(code);
  const key = createHash('sha256').update(text).update(constants).digest('base64');
  let compiled = cache.get(key);
  if (compiled) return compiled;
  compiled = compileAfresh(placeLaneArrays(kernel, lanesKeepState), lanesKeepState);
  cache.set(key, compiled, { size: text.length + constants.length });
  return compiled;
}

function compileAfresh(kernel: TypedKernel, lanesKeepState: boolean): MachineKernel {
  const ir = new Builder(kernel.idCount);
  const compileBody = (statements: readonly Statement[], parameters: readonly Temp[] = []): MachineFunction => {
    const body = splitVariables(ir, insertChecks(ir, statements));
    const exact = findExactlyNeeded(body);
    const lowering = new Lowering(analyseRanges(body, exact, ir.ticks), exact, () => ir.tick());
    const { result } = lowering;
    return {
      parameters: parameters.map((parameter) => lowering.receive(parameter)),
      result,
      body: removeDeadCode(lowering.lower(body), result),
    };
  };

  // Only the functions that are still called after dead code is removed are compiled.
  const functions: MachineFunction[] = [];
  const positions = new Map<number, number>();
  const link = (body: readonly Instruction[]): void =>
    walkInstructions(body, (instruction) => {
      if (instruction.kind !== 'call') return;
      if (!positions.has(instruction.callee)) {
        const { body, parameters } = kernel.functions[instruction.callee];
        const compiled = compileBody(body, parameters);
        link(compiled.body);
        positions.set(instruction.callee, functions.push(compiled) - 1);
      }
      instruction.callee = positions.get(instruction.callee)!;
    });

  const { body } = compileBody(kernel.body);
  link(body);
  const { groupSize, runsAlone, sharedBytes, localBytes, constants } = kernel;
  const parameters = kernel.parameters.map((type) => (type === 'pointer' ? type : registerType(type)));
  const machine = { parameters, groupSize, runsAlone, sharedBytes, localBytes, constants, functions, body };
  return lanesKeepState ? { ...machine, lanesKeepState } : machine;
}
