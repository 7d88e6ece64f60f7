import type { DeviceArrays } from '../../actors/borrowed-columns.js';
import type { AllCall, ManyCall } from '../../actors/bulk-call.js';
import { BatchContext } from '../../actors/call-batch.js';
import type { Endpoint } from '../../actors/call-records.js';
import { PortSilo, type GrainPort } from '../../actors/client.js';
import { DeadLetterFeed } from '../../actors/dead-letters.js';
import { EventFeed, type EventColumns } from '../../actors/event-feed.js';
import { replyOf, type KeyedCall, type Operation } from '../../actors/operations.js';
import { layoutIn, type ActorPort, type TypeLayout } from '../../actors/port.js';
import type { Program } from '../../actors/program.js';
import { systemClock, type Clock } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { PendingCall } from '../../base/pending-call.js';
import { DeviceColumn } from '../../device/device-array.js';
import { matchRows } from '../../device/row-match.js';
import { analysePlan } from '../../engine/analysis.js';
import type { DeadLetter } from '../../engine/dead-letters.js';
import { outlinePlan, withBehaviour, type Plan, type RecordType } from '../../engine/plan.js';
import { portableQuery } from '../../engine/query/portable.js';
import { isArrow } from '../../schema/arrow-column.js';
import { isCollectionColumn } from '../../schema/collection-column.js';
import { splitState } from '../../schema/collections.js';
import { splitColumn } from '../../schema/columns.js';
import type { ActorShape } from '../../schema/contract.js';
import { requireSuitable } from '../../schema/wanted-device.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import { PackedCollections, withPacked } from '../protocol/collections.js';
import { unpackFailures, type PackedFailures } from '../protocol/failures.js';
import type { Fields } from '../protocol/definitions.js';
import { sendable } from './arguments.js';
import { dial, type Address } from './dial.js';
import { buffersOf, storeRows } from './host-columns.js';
import { portableActor } from './portable-actor.js';
import { onAnotherDevice, RemoteArray } from './remote-array.js';
import { RemoteCalls, SILO_REQUEST, type CallsReply } from './remote-calls.js';
import { RemoteDevice } from './remote-device.js';
import { follow, tapDeadLetters } from './remote-feeds.js';
import { RemoteSession, type Request } from './remote-session.js';

const NO_STORAGE = 'A silo on a GPU service has none. Copy its actors out with scan(), and back in with load().';

/** Starts a silo on a GPU service. `limits` are as the user gave them, since the defaults are the service's. */
export async function startRemoteSilo(
  address: Address,
  { behaviours, seed, clock }: Program,
  { grains, limits, telemetry }: { grains: GrainPort; limits: unknown; telemetry: Telemetry },
): Promise<PortSilo> {
  const { plan } = analysePlan(outlinePlan(behaviours));
  const actors = plan.types.map((type) => portableActor(plan, type, behaviours[type.id]));
  const session = new RemoteSession(await dial(address));
  session.hasTimers = plan.types.some(({ timers }) => timers.length > 0);
  telemetry.counters?.health.add('device', session.healthCheck());
  const device = new RemoteDevice(session, () => silo.drain());
  const observer = { clock: systemClock, telemetry };
  const port = new RemotePort(session, plan, observer);
  const silo: PortSilo = new PortSilo({ port, grains, storage: NO_STORAGE, ...observer }, () => device);
  try {
    for (const { actor, device } of behaviours) requireSuitable(actor.name, device, session.greeting.device);
    const deadLetters = tapDeadLetters(session, telemetry);
    await session.call({ label: 'startSilo()', fields: { op: 'startSilo', actors, seed, limits, clock, deadLetters } });
    return silo;
  } catch (error) {
    await silo.stop();
    throw error;
  }
}

type OperationRequest = Pick<Request<unknown>, 'fills' | 'finish'> & { readonly fields: Fields };

interface BulkReply {
  readonly keys?: unknown;
  readonly values: unknown;
  readonly failures?: PackedFailures;
}

/** The port to a silo on a GPU service. Each batch is one request, and several can be under way. */
class RemotePort implements ActorPort {
  readonly arrays: DeviceArrays;
  readonly #session: RemoteSession;
  readonly #plan: Plan;
  readonly #observer: { clock: Clock; telemetry: Telemetry };
  readonly #calls: RemoteCalls;

  constructor(session: RemoteSession, plan: Plan, observer: { clock: Clock; telemetry: Telemetry }) {
    this.arrays = remoteArrays(session);
    this.#session = session;
    this.#plan = plan;
    this.#observer = observer;
    this.#calls = new RemoteCalls(session, new BatchContext(observer));
  }

  layoutOf(actor: ActorShape): TypeLayout {
    return layoutIn(this.#plan, actor);
  }

  call(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    return this.#calls.add(endpoint, key, args, options);
  }

  endBatch(): void {
    this.#calls.send();
  }

  /** The columns need no release, since borrowing a remote array keeps nothing. */
  submit(operation: Operation, call: PendingCall): void {
    const session = this.#session;
    const request = session.start({
      ...this.#requestFor(operation),
      ...SILO_REQUEST,
      label: call.label,
      onSent: call.begin,
      onClose: () => call.cancel('stopped'),
    });
    call.queue = session;
    call.startDeadline();
    call.onCancel = (error) => session.cancel(request, error);
    request.result.then(call.resolve, call.reject);
  }

  subscribe(event: RecordType, _: unknown, signal?: AbortSignal): AsyncIterableIterator<unknown> {
    const { actor, id } = event.type;
    const feed = new EventFeed(event, this.#session, this.#observer);
    follow(this.#session, feed, { type: id, event: event.name }, ({ keys, values }: EventColumns) =>
      feed.offerColumns([
        ...splitColumn(actor.key, keys, 'The keys').arrays,
        ...splitColumn(actor.events[event.name], values, 'The events').arrays,
      ]),
    );
    return feed.endOn(signal);
  }

  deadLetters(_?: string, signal?: AbortSignal): AsyncIterableIterator<DeadLetter> {
    const feed = new DeadLetterFeed();
    if (this.#session.isRunning) follow(this.#session, feed, {}, (letter: DeadLetter) => feed.offerOne(letter));
    else feed.end();
    return feed.endOn(signal);
  }

  stopHolding(): void {
    this.#session.stopHolding();
  }

  /** The requests so far are finished by the device, which closes next. */
  stop(): void {}

  close(): void {
    void this.#session.close();
  }

  /** Makes an operation's request from its `given` columns, since the protocol carries them as users pass them. */
  #requestFor(operation: Operation): OperationRequest {
    switch (operation.op) {
      case 'call':
        return this.#keyedRequest(operation);
      case 'sends': {
        const { words, byteLength } = operation.records;
        return { fields: { op: 'sends', records: words.subarray(0, byteLength / 4) } };
      }
      case 'many':
        return operation.method.isLoad ? this.#loadRequest(operation) : this.#manyRequest(operation);
      case 'all': {
        const { method, idempotencyKey } = operation;
        const args = this.#argsOf(operation);
        const fields = { op: 'all', method: method.id, args, idempotencyKey };
        return { fields, finish: repliesOf };
      }
      case 'query': {
        const { kind, type, label, functions, fields, limit, after } = operation;
        const code = portableQuery(type.actor, label, functions);
        const selection = { fields: Object.keys(fields.fields), limit, k: limit, after };
        // A service that knows no `after` refuses this name, where it would ignore the field.
        const name = after === undefined ? kind : 'scanAfter';
        return { fields: { op: 'query', name, type: type.id, code, ...selection } };
      }
      case 'peek':
        return { fields: { ...operation, type: operation.type.id } };
      case 'snapshot':
        throw new GpuActorsError('UNSUPPORTED', NO_STORAGE);
      case 'tables': {
        const { type, rows } = operation;
        const tables = operation.tables.map(({ name, shape, given }) => [
          name,
          sendable(this.#session, shape, given, name),
        ]);
        if (!rows) return { fields: { op: 'setTables', type: type.id, tables: Object.fromEntries(tables) } };
        const [[name, values]] = tables;
        // A plain array would go as JSON, which is larger and has a lower limit.
        return { fields: { op: 'patchTable', type: type.id, name, rows: Uint32Array.from(rows), values } };
      }
      case 'advance':
        return { fields: { ...operation } };
      case 'replace': {
        const { type, behaviour } = operation;
        const { plan } = analysePlan(withBehaviour(this.#plan, type, behaviour));
        return { fields: { op: 'replace', actor: portableActor(plan, type, behaviour) } };
      }
    }
  }

  #keyedRequest(call: KeyedCall): OperationRequest {
    const { words, idempotencyKey } = call;
    const finish = ({ records, errors }: CallsReply): unknown => {
      words.set(records);
      if (errors.length > 0) throw errors[0];
      return replyOf(call);
    };
    return { fields: { op: 'calls', records: words, idempotencyKey }, finish };
  }

  #argsOf({ method: { message, label }, args, given }: ManyCall | AllCall): Fields {
    const fields = sendable(this.#session, message.args, given.args, label) as Fields;
    const packed = Object.entries(message.args.fields).map(([name, shape], i) => [
      name,
      withPacked(shape, fields[name], args[i].perRow ? 'column' : 'value'),
    ]);
    return Object.fromEntries(packed);
  }

  #manyRequest(call: ManyCall): OperationRequest {
    const { method, into, given, idempotencyKey } = call;
    const { id, type, message, label } = method;
    const isIntoHost = into !== undefined && typeof into[0] !== 'number';
    const fields = {
      op: 'many',
      method: id,
      keys: sendable(this.#session, type.actor.key, given.keys, label),
      args: this.#argsOf(call),
      into: into && !isIntoHost ? sendable(this.#session, message.returns!, given.into, label) : undefined,
      idempotencyKey,
    };
    const finish = (reply: BulkReply): object => {
      if (isIntoHost) storeRows(message.returns!, given.into, reply.values);
      return repliesOf(into ? { ...reply, values: given.into } : reply);
    };
    return { fields, finish, fills: isIntoHost ? buffersOf(message.returns!, given.into) : undefined };
  }

  #loadRequest({ method: { type, label, message }, given, collections, idempotencyKey }: ManyCall): OperationRequest {
    const keys = sendable(this.#session, type.actor.key, given.keys, label);
    const state = sendable(this.#session, message.args, given.args, label) as Fields;
    for (const [name, shape] of splitState(type.actor.state).collections) {
      const [own, column] = [(given.args as Fields)[name], collections![name]];
      // The service decodes each row that it is sent, so one collection for every row is sent once.
      if (isArrow(own) || isCollectionColumn(shape, own)) state[name] = new PackedCollections(shape, column, 'column');
      else state[name] = withPacked(shape, own, 'value');
    }
    return { fields: { op: 'load', type: type.id, keys, state, idempotencyKey } };
  }
}

const repliesOf = ({ values, failures, ...rest }: BulkReply): object => ({
  values,
  errors: unpackFailures(failures),
  ...rest,
});

/** More than any type has leaves. */
const MAX_LEAVES = 2 ** 20;

/** Checks a call's device arrays. The addresses are made up, and only show whether two columns share memory. */
const remoteArrays = (session: RemoteSession): DeviceArrays => ({
  isArray: (value) => value instanceof RemoteArray || value instanceof DeviceColumn,
  lend(array: RemoteArray | DeviceColumn, shape, what) {
    if (array instanceof DeviceColumn) throw onAnotherDevice(what);
    const [{ number }, { leaves, rows }] = [array.handleOn(session, what), matchRows(array, shape, what)];
    return { addresses: leaves.map((leaf) => number * MAX_LEAVES + leaf), rows, [Symbol.dispose]() {} };
  },
});
