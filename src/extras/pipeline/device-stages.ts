// The stages that run on the device. Between two of them, an item's columns stay there.

import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import {
  type Actor,
  type AnyCatalogEntry,
  type ArrayType,
  type Contract,
  type Device,
  type DeviceArray,
  type Replies,
  type Silo,
  type SizedType,
} from '../../index.js';
import { fieldOf, DeviceItem, type StageOutput } from './device-item.js';
import { stepStage, type Stage } from './stage.js';
import type { DeviceStageOptions, MessageOptions } from './types.js';
import type { KeyType } from '../../schema/types.js';

type StageBody = (deviceItem: DeviceItem, signal: AbortSignal | undefined) => Promise<Map<string, StageOutput>>;
type Send = (args: object, output?: object) => Promise<Replies<unknown>>;

function deviceStage(identity: Pick<Stage, 'name' | 'kind'>, keep: readonly string[], body: StageBody): Stage {
  return stepStage(identity, async (item, { signal, callerSignal }, next) => {
    const deviceItem = DeviceItem.of(item, `The stage ${identity.name}`);
    let isPassedOn = false;
    try {
      signal.throwIfAborted();
      deviceItem.advance(await body(deviceItem, callerSignal), keep);
      isPassedOn = next?.kind === 'kernel' || next?.kind === 'message';
      return isPassedOn ? deviceItem : await deviceItem.read();
    } finally {
      if (!isPassedOn) deviceItem[Symbol.dispose]();
    }
  });
}

/** The item's field for each of a stage's inputs. */
function fieldsFor(inputs: readonly string[], from: Record<string, string> = {}, what: string): Map<string, string> {
  const unknown = Object.keys(from).find((input) => !inputs.includes(input));
  if (unknown !== undefined)
    throw invalidArgument(`${what} has no input ${describe(unknown)}. Its inputs are: ${inputs.join(', ')}.`);
  return new Map(inputs.map((input) => [input, Object.hasOwn(from, input) ? from[input] : input]));
}

export function kernelStage(
  device: Device,
  entry: AnyCatalogEntry,
  { name = entry.name, from, keep = [], constants }: DeviceStageOptions & { constants?: object },
): Stage {
  const what = `The stage ${name}`;
  const fields = fieldsFor(entry.inputs, from, what);
  const { onDevice } = entry.on(device, constants);
  const elementOf = (parameter: string): SizedType => (entry.kernel.params[parameter] as ArrayType<SizedType>).of;
  const overwritten = entry.outputs.flatMap((output) => fields.get(output) ?? []);
  const isUsedOnce = (field: string): boolean => [...fields.values(), ...keep].filter((f) => f === field).length === 1;

  return deviceStage({ name, kind: 'kernel' }, keep, async (deviceItem, signal) => {
    if (deviceItem.hasRows && !entry.elementwise)
      throw invalidArgument(
        `${what} got an array of rows, but its kernel is not elementwise. Give it an object of columns.`,
      );
    const args = Array.from(fields, ([input, field]) => [input, deviceItem.column(field, elementOf(input), what)]);
    // A kernel may work in place only on an array that nothing else will read.
    const preserve = !overwritten.every((field) => deviceItem.isMade(field) && isUsedOnce(field));
    const outputs = await onDevice(Object.fromEntries(args), { signal, preserve });
    return new Map(Object.entries(outputs).map(([output, array]) => [output, { array, type: elementOf(output) }]));
  });
}

export function messageStage(
  silo: Silo,
  type: Actor<Contract>,
  message: string,
  { name = `${type.name}.${message}`, from, keep = [], onError }: DeviceStageOptions & MessageOptions,
): Stage {
  const what = `The stage ${name}`;
  const { key, messages } = type.contract;
  if (!Object.hasOwn(messages, message))
    throw invalidArgument(
      `${type.name} has no message ${describe(message)}. Name one of: ${Object.keys(messages).join(', ')}.`,
    );
  const { args = {}, returns } = messages[message];
  if (Object.hasOwn(args, 'key')) throw invalidArgument(`${name} has an argument named key. Call it in a transform().`);
  const fields = fieldsFor(['key', ...Object.keys(args)], from, what);

  return deviceStage({ name, kind: 'message' }, keep, async (deviceItem, signal) => {
    const keys = deviceItem.column(fields.get('key')!, key, what);
    const columns = Object.entries(args).map(([arg, of]) => [arg, deviceItem.column(fields.get(arg)!, of, what)]);
    const rows = keyCountOf(key, keys);
    if (typeof rows !== 'number') throw invalidArgument(`${what} got the keys ${describe(keys)}. Give it a column.`);
    const into = returns && (await silo.device.allocate(returns, rows));
    try {
      const actors = silo.many(type, keys as never, { signal }) as unknown as Record<string, Send>;
      const { errors } = await actors[message](Object.fromEntries(columns), into && { into });
      if (errors.length > 0 && !onError) throw errors[0].error;
      for (const { error, index } of errors) onError!(error, index);
      return new Map(into ? [['reply', { array: into as DeviceArray<unknown>, type: returns }]] : []);
    } catch (error) {
      into?.[Symbol.dispose]();
      throw error;
    }
  });
}

/** How many rows a column of keys has. That of a struct is measured by its first field. */
function keyCountOf({ fields }: KeyType, column: unknown): number | undefined {
  const length = (column as { length?: unknown } | null | undefined)?.length;
  if (typeof length === 'number') return length;
  const [name, field] = Object.entries(fields ?? {})[0] ?? [];
  return field && keyCountOf(field, fieldOf(column as never, name));
}
