// Turns what a tenant sent into a kernel or an actor, through the same checks that local code meets.

import { GpuActorsError } from '../../base/errors.js';
import { fromPortable } from '../../compiler/source/portable/import.js';
import { definitionOf, groupKernel, kernel } from '../../device/kernel.js';
import type { Kernel } from '../../device/kernel-types.js';
import { nativeKernel } from '../../device/native/kernel.js';
import { actorShapeOf, handlerNamesOf } from '../../schema/actor.js';
import type { Contract, Implementation } from '../../schema/actor-types.js';
import { knownFields } from '../../schema/contract.js';
import { reviveActor, reviveFields } from '../../schema/revive.js';
import { invalidSchema } from '../../schema/shape.js';

const LANGUAGES = ['cuda', 'ptx', 'opencl'] as const;
/** The options that name files are left out, since those would be the server's. */
const NATIVE_OPTIONS = [
  ...LANGUAGES,
  ...['entry', 'name', 'groupSize', 'readOnly', 'dynamicSharedBytes', 'defines', 'optimisation'],
];

const forbidden = (what: string, remedy: string): GpuActorsError =>
  new GpuActorsError('FORBIDDEN', `Only a trusted tenant may run ${what}. ${remedy}, or ask to be marked trusted.`);

/** Builds a kernel from its wire form. It runs the compiler's front end now, so that a bad one is refused here. */
export function verifyKernel(sent: unknown, trusted: boolean): Kernel<unknown> {
  const { params, body, options = {}, native } = knownFields(sent, ['params', 'body', 'options', 'native'], 'A kernel');
  if (native !== undefined) {
    if (!trusted) throw forbidden('native code', 'Give the kernel a fallback');
    const given = knownFields(native, NATIVE_OPTIONS, 'A native kernel');
    if (LANGUAGES.some((language) => typeof (given[language] ?? '') !== 'string'))
      throw invalidSchema('The source of a native kernel is not a string. Send its text.');
    return nativeKernel(reviveFields(params), given as never);
  }
  const given = knownFields(options, ['name', 'fastMath', 'unchecked', 'groupSize'], "A kernel's options");
  if (given.unchecked && !trusted) throw forbidden('an unchecked kernel', 'Take `unchecked` off');
  const declare = given.groupSize === undefined ? kernel : groupKernel;
  const made = declare(reviveFields(params), fromPortable(body)[0] as never, given as never);
  // Asking what it writes is what compiles it.
  definitionOf(made).writes([]);
  return made;
}

export function verifyImplementation(sent: unknown): Implementation<Contract> {
  const fields = ['actor', 'code', 'fastMath', 'stepBudget', 'hasTimers'] as const;
  const { actor, code, fastMath, stepBudget } = knownFields(sent, fields, 'An actor');
  const type = reviveActor(actor);
  const [init, ...handlers] = fromPortable(code);
  const byName = handlerNamesOf(actorShapeOf(type)).map((name, position) => [name, handlers[position]]);
  return type.implement(Object.fromEntries(byName) as never, { fastMath, stepBudget, init } as never);
}
