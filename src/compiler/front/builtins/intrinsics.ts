// Implements the functions that `compiler/intrinsics.ts` declares.

import {
  fitsRegister,
  isAtom,
  isCollection,
  mapFields,
  type CollectionShape,
  type Shape,
  type StructShape,
  typeName,
} from '../../../schema/shape.js';
import { STORAGE } from '../../../schema/storage.js';
import { MAX_TEXT_BYTES } from '../../../schema/text.js';
import { u8 } from '../../../schema/types.js';
import * as intrinsics from '../../intrinsics.js';
import type { Space } from '../../ir/machine.js';
import { constant, ZERO, type Op, type Scalar } from '../../ir/typed.js';
import { parseFunction } from '../../source/parse.js';
import { attempt } from '../attempts.js';
import { makeArray, makeObject } from '../cell.js';
import { eachPresent } from '../choice.js';
import { collectionValue, flatBackingAt } from '../collection-values.js';
import type { Builtin, Context } from '../context.js';
import { clearPlace, storeField, storeValue } from '../copy.js';
import { fixedFailure, type Failure } from '../failure.js';
import { getProperty } from '../members.js';
import { isUsers, type Refusal } from '../mode.js';
import { accessTo, elementPlace, fieldPlace, packedPlace, storeScalar, storeText } from '../places.js';
import { valueRemedy } from '../remedies.js';
import { toConstantCount, toNumber } from '../scalars.js';
import { withCollections } from '../state-collections.js';
import { emptyText, wordsWithin } from '../text.js';
import { describeValue, fromHost, isScalar, isUndefined, ownKeys, typeOf, UNDEFINED, type Cell } from '../values.js';
import type { Definite, Host, LocalObject, Place, Text, Value } from '../values.js';
import { declaredKey } from '../packed-keys.js';

const hostValue = <T>(value: Value): T => (value as Host).value as T;

const mayBeLeftOut = (reply: Shape): boolean =>
  reply.kind === 'optional' || (reply.kind === 'struct' && Object.keys(reply.fields).length === 0);

/** Calls a handler or a kernel's body, and stores its result in `target` if there is one. */
function callUser(context: Context, [code, ...args]: Value[], target?: Place): void {
  context.libraryBytes = context.usedBytes.local;
  const result = context.call(code, args);
  if (target) {
    const { fn, mode } = hostValue<intrinsics.UserCode>(code);
    const source = parseFunction(fn)!;
    const site = { source, node: source.node, name: 'its reply' };
    context.within({ mode, site }, () => {
      if (result.is === 'host' && isUndefined(result) && !result.cause && !mayBeLeftOut(target.shape))
        context.error(
          `${mode.owner} returns nothing, but its contract says that it returns ${typeName(target.shape)}.`,
          'Add a `return`, or take `returns` off the message.',
        );
      storeValue(context, target, result, 'output');
    });
  }
  context.libraryBytes = context.usedBytes.local;
  context.note({ is: 'end' });
}

/** The greatest byte offset of a record. It is exact in an i64 and in a double, and exceeds any device's memory. */
const MAX_OFFSET = 2 ** 48;

const recordAt: Builtin = (context, [memory, offset, shape]) => {
  const { ir } = context;
  const base = memory as Place;
  const { space, displacement } = base.leaves as { space: Space; displacement: number };
  const bytes = ir.op('add', [base.offset, toNumber(context, offset)]);
  return {
    ...packedPlace(hostValue<Shape>(shape), space, displacement),
    offset: ir.op('assume', [bytes, ZERO.number, constant(MAX_OFFSET)]),
    dropsStores: base.dropsStores,
  };
};

const draftOf: Builtin = (context, [source, options]) => {
  const option = (name: keyof intrinsics.DraftOptions): Value | undefined => {
    const value = options ? getProperty(context, options as Definite, name) : UNDEFINED;
    return isUndefined(value) ? undefined : value;
  };
  const refusal = (value: Value | undefined): Refusal | undefined => value && hostValue<Refusal>(value);
  const frozen = refusal(option('frozen'));
  const arrays = { frozen: frozen ?? refusal(option('frozenArrays')), beforeWrite: option('beforeWrite') };

  const draft = (struct: Place | LocalObject): LocalObject => {
    const { shape } = struct;
    const fields = mapFields(shape as StructShape, (field, name): Value => {
      // An encoded value that may be assigned in place stays in memory, as an array does. Otherwise it is copied like a scalar.
      if (isAtom(field) && !fitsRegister(field) && !arrays.frozen) {
        const held = struct.is === 'place' ? fieldPlace(struct, name) : struct.fields.get(name)!.read();
        return held.is === 'place' ? { ...held, ...arrays } : held;
      }
      const value = getProperty(context, struct, name);
      if (isCollection(field)) return collectionValue(context, (value as LocalObject).collection!, arrays);
      if (isAtom(field)) return value;
      return field.kind === 'array' ? { ...(value as Place), ...arrays } : draft(value as Place | LocalObject);
    });
    return { ...makeObject(context, fields), shape, frozen, isArgument: option('frozenArrays') !== undefined };
  };
  return draft(source as Place | LocalObject);
};

function commit(context: Context, target: Place | LocalObject, draft: LocalObject): void {
  for (const [name, shape] of Object.entries((draft.shape as StructShape).fields)) {
    const cell = draft.fields.get(name)!;
    if (shape.kind === 'struct') {
      commit(context, getProperty(context, target, name) as Place | LocalObject, cell.read() as LocalObject);
    } else if (fitsRegister(shape) && cell.writes > 1) {
      if (target.is !== 'place') target.fields.get(name)!.write(cell.read());
      else if (shape.kind === 'oneOf') storeText(context, fieldPlace(target, name), cell.read() as Text);
      else storeScalar(context, fieldPlace(target, name), cell.read() as Scalar);
    }
  }
}

function clearDraft(context: Context, draft: LocalObject): void {
  for (const [name, shape] of Object.entries((draft.shape as StructShape).fields)) {
    const cell = draft.fields.get(name)!;
    if (shape.kind === 'scalar') cell.write(ZERO[STORAGE[shape.storage].kind]);
    else if (shape.kind === 'oneOf') cell.write(emptyText(shape));
    else if (shape.kind === 'struct') clearDraft(context, cell.read() as LocalObject);
    else clearPlace(context, cell.read() as Place);
  }
}

const elementOf = (context: Context, array: Value, index: Value): Place =>
  elementPlace(context, array as Place, toNumber(context, index));

const compileTime: Builtin = (context, [fn, ...args]) => {
  try {
    return fromHost(hostValue<(...values: unknown[]) => unknown>(fn)(...args.map(hostValue)));
  } catch (error) {
    if (!(error instanceof intrinsics.Refused)) throw error;
    return context.asCaller(() => context.error(error.message, error.remedy));
  }
};

const giveUp: Builtin = ({ ir }, [failure]) => {
  ir.emit({ kind: 'check', condition: constant(false), failure: failure.is === 'temp' ? failure : hostValue(failure) });
  return ir.diverge();
};

const fail: Builtin = (context, [failure]) => {
  const source = context.asCaller(() => (isUsers(context.mode) ? context.site : undefined));
  const site = fixedFailure(hostValue<Failure>(failure), source);
  return giveUp(context, [constant(context.failures.push(site))]);
};

const callHost: Builtin = (context, [words, value]) => {
  const access = accessTo(context, elementOf(context, words, ZERO.number), 'host');
  const [out, args] = [context.ir.temp('number'), [toNumber(context, value)]];
  context.ir.emit({ kind: 'atomic', op: 'exchange', callsHost: true, out, access, args });
  return out;
};

const requireNumber: Builtin = (context, [value = UNDEFINED]) =>
  context.asCaller(() =>
    eachPresent(context, value, (form) => {
      if (!isScalar(form) || form.kind !== 'number')
        return context.error(
          `This needs a number, but gets ${describeValue(form)}.`,
          valueRemedy(form, 'Convert it with Number().'),
        );
      context.check(context.ir.op('eq', [form, form]), 'VALUE_OUT_OF_RANGE', 'the number is NaN', 'Check it first.');
      return form;
    }),
  );

const withGetter: Builtin = (context, [object, name, get, why]) => {
  const read = (): Value => context.call(get, []);
  const cell: Cell = { writes: 0, onlyValue: undefined, read, readTargets: read, write() {}, redirect() {} };
  const fields = new Map((object as LocalObject).fields).set(hostValue(name), cell);
  return { ...(object as LocalObject), fields, frozen: hostValue<Refusal>(why) };
};

const words: Builtin = (context: Context, [value = UNDEFINED]) =>
  eachPresent(context, value, (form) => {
    const list = typeOf(form) === 'string' ? wordsWithin(form as Text | Host, MAX_TEXT_BYTES) : undefined;
    if (!list) context.error(`This needs text, but gets ${describeValue(form)}.`, 'Pass a value of a text type.');
    return makeArray(context, list);
  });

const instruction =
  (op: Op): Builtin =>
  (context, args) => {
    const operands = args.map((arg) => toNumber(context, arg));
    return context.ir.op(op, operands);
  };

const INTRINSICS: { [Name in keyof typeof intrinsics]?: (context: Context, args: Value[]) => Value | void } = {
  attempt,
  attemptOr: (context, [budget, body, onFailure, reporter]) =>
    attempt(context, [budget, body, UNDEFINED, reporter], onFailure),
  callUser,
  callUserInto: (context, [output, index, ...call]) => callUser(context, call, elementOf(context, output, index)),
  recordAt,
  nowhere: () => ({ ...packedPlace(u8 as Shape, 'local', 0), dropsStores: true }),
  loadWithoutBarrier: (context, [list, i]) => context.ir.load(accessTo(context, elementOf(context, list, i), 'plain')),
  draftOf,
  withCollections: (context, [draft, declared, backingOf]) =>
    withCollections(
      context,
      draft as LocalObject,
      hostValue(declared),
      (name) => context.call(backingOf, [fromHost(name)]) as LocalObject,
    ),
  flatBacking: (context, [shape, memory, offset, length]) =>
    flatBackingAt(context, hostValue<CollectionShape>(shape), memory as Place, offset, length),
  withHeap(context, [heap, body]) {
    context.heap = heap.is === 'object' ? heap : undefined;
    try {
      context.call(body, []);
    } finally {
      context.heap = undefined;
    }
  },
  objectOf(context, [names, make]) {
    const fields = hostValue<string[]>(names).map((name) => [name, context.call(make, [fromHost(name)])] as const);
    return makeObject(context, fields);
  },
  storeAsCaller(context, [array, index, value]) {
    const target = elementOf(context, array, index);
    context.asCaller(() => storeValue(context, target, value, 'output'));
  },
  giveUp,
  callHost,
  givingUpAtErrors(context, [failure, body]) {
    context.insteadOfError = () => giveUp(context, [failure]);
    try {
      context.call(body, []);
    } finally {
      context.insteadOfError = undefined;
    }
  },
  fail,
  failuresSoFar: (context) => fromHost([...context.failures]),
  requireNumber,
  withGetter,
  fieldNamesOf: (_, [object]) => fromHost(ownKeys(object as Definite) ?? []),
  compileTime,
  wordsOf: words,
  declaredKey: (context, [key]) => declaredKey(context, key),
  commit: (context, [target, draft]) => commit(context, target as Place, draft as LocalObject),
  clear: (context, [array, index]) => clearPlace(context, elementOf(context, array, index)),
  clearDraft: (context, [draft]) => clearDraft(context, draft as LocalObject),
  copyInto: (context, [array, index, value]) => storeValue(context, elementOf(context, array, index), value, 'output'),
  copyToDraft: (context, [draft, name, value]) =>
    storeField(context, draft as LocalObject, hostValue<string>(name), value, 'output'),
  readOnly: (_, [array, why]) => ({ ...(array as Place), frozen: hostValue<Refusal>(why) }),
  eachForm: (context, [value, use]) => eachPresent(context, value, (form) => context.call(use, [form])),
  unroll(context, [count, body]) {
    for (let i = 0; i < toConstantCount(context, count, 'The count'); i++) context.call(body, [constant(i)]);
  },
  select: (context, [index, count, body]) =>
    context.ir.dispatch(toNumber(context, index), toConstantCount(context, count, 'The count'), (i) =>
      context.withOwnSizeLimit(() => context.call(body, [constant(i)])),
    ),
  canStillFail: instruction('canStillFail'),
  assume: instruction('assume'),
  integerRemainder: instruction('rem'),
  popcount: instruction('popcount'),
  clockNs: instruction('clock'),
};

export const intrinsicBuiltins = (): [unknown, Builtin][] =>
  Object.entries(INTRINSICS).map(([name, build]) => [
    intrinsics[name as keyof typeof intrinsics],
    (context, args) => build(context, args) ?? UNDEFINED,
  ]);
