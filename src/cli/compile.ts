import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { analysePlan } from '../engine/analysis.js';
import { makePlan } from '../engine/plan.js';
import { checkSiloOptions } from '../silo/options.js';
import { print } from './output.js';
import { actorPrograms, kernelPrograms, type DeviceKind, type Program } from './programs/programs.js';
import { TARGETS } from './programs/targets.js';
import { wasmText } from './programs/wasm-text.js';
import { loadModule, type UserModule } from './user-module.js';

interface Flags {
  readonly target: keyof typeof TARGETS;
  readonly only?: string[];
  readonly out?: string;
}

/** The command `compile`: it prints a module's programs for one target, or writes a file for each. */
export async function compile(path: string, { target, only, out }: Flags): Promise<void> {
  const module = await loadModule(path);
  const { kind, emit, comment, extension } = TARGETS[target];
  const emitted = chosen(programsOf(module, kind), only).map(({ name, machine }) => ({ name, code: emit(machine()) }));

  if (out === undefined) {
    const programs = emitted.map(({ name, code }) => ({
      name,
      code: typeof code === 'string' ? code : wasmText(code),
    }));
    const lines = programs.flatMap(({ name, code }) => [`${comment} ${name}`, ...code.trimEnd().split('\n'), '']);
    return print({ target, programs }, lines);
  }
  // A name is the user's text, and must not lead out of the folder.
  const programs = emitted.map(({ name }) => ({ name, file: join(out, `${encodeURIComponent(name)}.${extension}`) }));
  const files = programs.map(({ file }) => file);
  try {
    await mkdir(out, { recursive: true });
    for (const [i, file] of files.entries()) await writeFile(file, emitted[i].code);
  } catch (cause) {
    throw invalidArgument(`Cannot write to ${out} (${(cause as Error).message}). Use a folder that you can write to.`);
  }
  print({ target, programs }, files);
}

function programsOf({ actors, kernels }: UserModule, kind: DeviceKind): Program[] {
  const { behaviours, seed, limits } = checkSiloOptions({ actors });
  const programs = [
    ...(actors.length > 0 ? actorPrograms(analysePlan(makePlan(behaviours, seed, limits, () => true)), kind) : []),
    ...kernels.flatMap(({ name, kernel }) => kernelPrograms(name, kernel, kind)),
  ];
  if (programs.length > 0) return programs;
  throw invalidArgument(
    'The module has only grains and native code, which are not compiled. Export an actor or a kernel.',
  );
}

function chosen(programs: Program[], only: string[] | undefined): Program[] {
  const names = programs.map(({ name }) => name);
  const unknown = only?.find((name) => !names.includes(name));
  if (unknown === undefined) return programs.filter(({ name }) => only?.includes(name) ?? true);
  throw invalidArgument(`The module has no program ${describe(unknown)}. Use one of: ${names.join(', ')}.`);
}
