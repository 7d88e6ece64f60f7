// The protocol's operations on a silo.

import { setImmediate } from 'node:timers/promises';
import { startDirectSilo } from '../../actors/direct/start.js';
import { checkProgram } from '../../actors/program.js';
import type { ActorCallOptions, Replies } from '../../actors/types.js';
import { GpuActorsError } from '../../base/errors.js';
import { fromPortable } from '../../compiler/source/portable/import.js';
import { layoutOf } from '../../schema/layout.js';
import { storageOf } from '../../schema/storage.js';
import { NO_TELEMETRY } from '../../telemetry/telemetry.js';
import { encodeFrame } from '../protocol/encode.js';
import { packFailures } from '../protocol/failures.js';
import { lengthOf } from '../protocol/frames.js';
import { isFields, protocolError } from '../protocol/definitions.js';
import type { Invocation, SessionResources, Operation } from './resources.js';
import { HostedSilo, NO_DEADLINE, type Reference } from './hosted-silo.js';
import { METERED_DEVICE } from './context.js';
import { verifyImplementation } from './verify.js';

const MAX_FEEDS = 1024;

const optionsOf = ({ fields, signal }: Invocation): ActorCallOptions => ({
  ...NO_DEADLINE,
  signal,
  idempotencyKey: fields.idempotencyKey as string | undefined,
});

async function start(
  resources: SessionResources,
  { fields: { actors, seed, limits = {}, deadLetters } }: Invocation,
): Promise<void> {
  if (resources.device) throw protocolError('A silo is started after its session has opened a device');
  if (!Array.isArray(actors) || !isFields(limits)) throw protocolError('A silo needs a list of actors');
  const implementations = actors.map(verifyImplementation);
  const program = checkProgram(implementations, seed, {
    ...limits,
    deviceBytes: Math.min((limits.deviceBytes ?? Infinity) as number, resources.context.description.memoryBytes),
    // Actors that moved to the server's own memory would be outside the quota.
    hostBytes: 0,
  });
  const note = (value: unknown): void => resources.notify({ feed: deadLetters, value });
  const telemetry = Number.isSafeInteger(deadLetters)
    ? { ...NO_TELEMETRY, deadLetters: { note, latest: () => [] } }
    : undefined;
  const { silo } = await startDirectSilo(program, { device: METERED_DEVICE }, { telemetry });
  resources.device = silo.device;
  resources.hosted = new HostedSilo(silo, implementations);
}

/** Makes an operation that needs the session's silo. */
function onSilo(
  kind: Operation['kind'],
  run: (hosted: HostedSilo, call: Invocation, resources: SessionResources) => unknown,
): Operation {
  return {
    kind,
    async run(resources, call) {
      const { hosted } = resources;
      if (!hosted) throw protocolError('This session has no silo');
      try {
        return await run(hosted, call, resources);
      } finally {
        // This lets the feeds send a batch's events before its reply.
        if (hosted.feedCount > 0) await setImmediate();
      }
    },
  };
}

async function calls(hosted: HostedSilo, call: Invocation): Promise<object> {
  const { records } = call.fields;
  if (storageOf(records) !== 'i32') throw protocolError('Call records are not an array of i32');
  return { errors: await hosted.runCalls(records as Int32Array, optionsOf(call)), records };
}

async function bulk(hosted: HostedSilo, call: Invocation, { context }: SessionResources): Promise<object> {
  const { silo } = hosted;
  const { fields } = call;
  const { method, type } = hosted.receiverOf(fields.method);
  const { keys, args, into } = fields;
  const replyBytes = method.message.returns && !into ? layoutOf(method.message.returns).bytes : 0;
  const isToAll = fields.op === 'all';
  const rows = isToAll && replyBytes ? await silo.count(type, undefined, NO_DEADLINE) : (keys as unknown[])?.length;
  const refusal = context.meter.refuseSize(replyBytes * (rows || 0));
  if (refusal) throw refusal;
  const reference = isToAll ? silo.all(type, optionsOf(call)) : silo.many(type, keys, optionsOf(call));
  const replies = await (reference as Reference)[method.name](args, into ? { into } : undefined);
  const { values, errors, ...rest } = replies as Replies<unknown>;
  return { ...rest, values: into ? undefined : values, failures: packFailures(errors) };
}

function query(hosted: HostedSilo, call: Invocation): Promise<unknown> {
  const { type: position, name, code, fields, limit, k } = call.fields;
  const { silo } = hosted;
  const type = hosted.typeAt(position);
  const [where, value] = fromPortable(code) as never[];
  const stoppable = { ...NO_DEADLINE, signal: call.signal };
  const options = { ...stoppable, fields: fields as never };
  if (name === 'count') return silo.count(type, where, stoppable);
  if (name === 'scan') return silo.scan(type, where, { ...options, limit: limit as number });
  if (name === 'top') return silo.top(type, k as number, value, { ...options, where });
  if (name === 'sum') return silo.sum(type, value, { ...stoppable, where });
  if (name === 'min' || name === 'max') return silo[name](type, value, { ...stoppable, where });
  throw protocolError('A silo has no such query');
}

async function limitedQuery(hosted: HostedSilo, call: Invocation, { context }: SessionResources): Promise<unknown> {
  const value = await query(hosted, call);
  const refusal = context.meter.refuseSize(lengthOf(encodeFrame({ value })));
  if (refusal) throw refusal;
  return value;
}

function subscribe(
  hosted: HostedSilo,
  { fields: { feed, type, event } }: Invocation,
  { notify }: SessionResources,
): void {
  if (!Number.isSafeInteger(feed)) throw protocolError('A feed is not named by a whole number');
  if (hosted.feedCount >= MAX_FEEDS)
    throw new GpuActorsError('LIMIT_EXCEEDED', `A remote silo may have ${MAX_FEEDS} consumers. End some.`);
  const { silo } = hosted;
  const source = type === undefined ? silo.deadLetters() : silo.events(hosted.typeAt(type), event as never);
  hosted.forward(feed as number, source, notify);
}

export const SILO_OPERATIONS: Record<string, Operation> = {
  startSilo: { run: start },
  calls: onSilo('batch', calls),
  many: onSilo('batch', bulk),
  all: onSilo('batch', bulk),
  query: onSilo('batch', limitedQuery),
  setTables: onSilo('batch', (hosted, { fields: { type, tables } }) =>
    hosted.silo.setTables(hosted.typeAt(type), tables as never, NO_DEADLINE),
  ),
  patchTable: onSilo('batch', (hosted, { fields: { type, name, rows, values } }) =>
    hosted.silo.patchTable(hosted.typeAt(type), name as never, rows as never, values as never, NO_DEADLINE),
  ),
  replace: onSilo(undefined, ({ silo }, { fields: { actor } }) =>
    silo.replace(verifyImplementation(actor), NO_DEADLINE),
  ),
  subscribe: onSilo(undefined, subscribe),
  unsubscribe: onSilo(undefined, (hosted, { fields: { feed } }) => hosted.unsubscribe(feed)),
};
