import { allWork, runBulkCall } from '../../actors/bulk-work.js';
import { endpointOf } from '../../actors/call-batch.js';
import type { Core } from '../../actors/core.js';
import { fieldsOf, findingsOf } from '../../actors/queries.js';
import { RecentReplies } from '../../actors/recent-replies.js';
import { onceFor, singleWork, type Once, type ReplyKeeper } from '../../actors/repeatable.js';
import { patchTableWork, setTablesWork } from '../../actors/table-work.js';
import { GpuActorsError } from '../../base/errors.js';
import { fromPortable } from '../../compiler/source/portable/import.js';
import type { WorkOrder } from '../../device/work-order.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../../engine/call-record.js';
import type { RowFailure } from '../../engine/engine.js';
import { requireType, type Method, type RecordType, type TypePlan } from '../../engine/plan.js';
import { QueryPass } from '../../engine/query/query-pass.js';
import { reused } from '../../engine/reuse.js';
import type { DeviceFunction } from '../../schema/actor.js';
import { newArrays, splitColumn } from '../../schema/columns.js';
import type { Aftermath } from '../links/envelope.js';
import {
  packFailures,
  REPEATABLE,
  type ActorRequest,
  type AllRequest,
  type CallsRequest,
  type CallsValue,
  type ConsumerRequest,
  type ManyRequest,
  type QueryRequest,
  type RowsValue,
  type TableWrite,
} from './requests.js';
import { mismatched, partsOf, type Signature } from './signatures.js';

/** Runs callers' requests on one engine. Each is a job of the engine's scheduler. */
export class Operations {
  readonly #core: Core;
  readonly #order: WorkOrder;
  readonly #parts: Map<Signature, RecordType | TypePlan>;
  #replies: ReplyKeeper | undefined;

  constructor(core: Core, order: WorkOrder) {
    this.#core = core;
    this.#order = order;
    this.#parts = new Map(core.plan.types.flatMap((type) => partsOf(core.plan, type)));
    this.#replies = core.durability?.journal.replies;
  }

  find<T extends RecordType | TypePlan>(signature: Signature): T | undefined {
    return this.#parts.get(signature) as T | undefined;
  }

  require<T extends RecordType | TypePlan>(signature: Signature): T {
    const part = this.find<T>(signature);
    if (!part) throw mismatched(signature);
    return part;
  }

  /** The signal fires when the caller gives up. */
  run(request: Exclude<ActorRequest, ConsumerRequest> | TableWrite, signal: AbortSignal): Promise<unknown> | undefined {
    const { engine, plan } = this.#core;
    switch (request.op) {
      case 'calls':
        return this.#calls(request, signal);
      case 'call': {
        const { signature, key, args, batch } = request;
        return singleWork(engine, endpointOf(this.require(signature)), key, args, this.#once(request)!).run(
          batch.now,
          signal,
        );
      }
      case 'many':
        return this.#many(request, signal);
      case 'all':
        return this.#all(request, signal);
      case 'query':
        return this.#query(request, signal);
      case 'setTables':
        return setTablesWork(engine, this.#order, this.require(request.signature), request.tables).run(0, signal);
      case 'patchTable': {
        const { signature, name, rows, values } = request;
        return patchTableWork(engine, this.#order, this.require(signature), name, rows, values).run(0, signal);
      }
      case 'replace':
        return engine.prepareReplacement(requireType(plan, request.behaviour.actor), request.behaviour)();
      case 'skip':
        return undefined;
    }
  }

  async #calls(request: CallsRequest, signal: AbortSignal): Promise<CallsValue> {
    const { engine } = this.#core;
    const known = new Map(
      request.methods.map(([id, signature, words]) => [id, { signature, words, method: this.find<Method>(signature) }]),
    );
    const replies = new Int32Array(request.words.length);
    const failures: RowFailure[] = [];
    let [from, index, filled] = [0, 0, 0];
    for (const [position, [, now]] of request.times.entries()) {
      const end = request.times[position + 1]?.[0] ?? request.words.length;
      const words = new Int32Array(end - from);
      const calls: { index: number; method: Method; at: number }[] = [];
      let length = 0;
      for (; from < end; index++) {
        const id = request.words[from + METHOD_WORD];
        const { signature, words: recordWords, method } = known.get(id & ~SKIPPED)!;
        if (!method) failures.push({ index, error: mismatched(signature) });
        else if (!(id & SKIPPED)) {
          for (let i = 0; i < recordWords; i++) words[length + i] = request.words[from + i];
          words[length + METHOD_WORD] = method.id;
          calls.push({ index, method, at: length });
          length += recordWords;
        }
        from += recordWords;
      }
      const batch = {
        words,
        byteLength: 4 * length,
        now,
        get abandoned() {
          return signal.aborted;
        },
      };
      let rejection: GpuActorsError | undefined;
      try {
        if (length > 0) await engine.runCalls(batch);
      } catch (error) {
        // The earlier batches have run, whatever this one's error says.
        if (position === 0 || !(error instanceof GpuActorsError) || error.code === 'DEVICE_LOST') throw error;
        rejection = error;
      }
      for (const { index, method, at } of calls) {
        const error =
          rejection ?? (words[at + FAILURE_WORD] !== 0 && engine.callError(words[at + FAILURE_WORD], method));
        if (error) failures.push({ index, error });
        else for (let i = 0; i < method.replyWords; i++) replies[filled++] = words[at + method.replyOffset / 4 + i];
      }
    }
    return { replies: replies.slice(0, filled), failures: packFailures(failures) };
  }

  async #many(request: ManyRequest, signal: AbortSignal): Promise<RowsValue> {
    const { rows, keys, args, batch } = request;
    const method = this.require<Method>(request.signature);
    const replies = method.message.returns ? newArrays(method.message.returns, rows) : [];
    const call = { method, rows, keys, args, replies, now: batch.now, signal };
    const { errors, failedSends } = await runBulkCall(this.#core.engine, this.#order, call, this.#once(request));
    return { replies, failures: packFailures(errors), failedSends };
  }

  async #all(request: AllRequest, signal: AbortSignal): Promise<RowsValue> {
    const method = this.require<Method>(request.signature);
    const { type, message, label } = method;
    const work = allWork(this.#core.engine, method, request.args, this.#once(request));
    const { keys, values, errors, failedSends } = await work.run(request.batch.now, signal);
    return {
      keys: splitColumn(type.actor.key, keys, label).arrays[0],
      replies: message.returns ? splitColumn(message.returns, values, label).arrays : [],
      failures: packFailures(errors),
      failedSends,
    };
  }

  async #query({ signature, kind, label, limit, fields, code }: QueryRequest, signal: AbortSignal): Promise<unknown> {
    const type = this.require<TypePlan>(signature);
    const pass = reused([code, type], () => {
      const [where, value] = fromPortable(code) as (DeviceFunction | undefined)[];
      return new QueryPass(type, label, { where, value });
    });
    const population = await this.#core.engine.open(type);
    return findingsOf({ kind, limit, fields: fieldsOf(type, fields, label) }, { population, pass, signal });
  }

  /** These two keep what the letters of a call with an idempotency key came to, beside its reply. */
  keepAftermath(batch: string, { failedSends, error }: Aftermath): void {
    if (batch.startsWith(REPEATABLE))
      this.#replies?.set(batch, { call: '', parts: [], errors: [], failedSends, rejection: error });
  }

  async keptAftermath(batch: string): Promise<Aftermath | undefined> {
    const kept = batch.startsWith(REPEATABLE) ? await this.#replies?.get(batch) : undefined;
    return kept && { failedSends: kept.failedSends, error: kept.rejection };
  }

  #once({ idempotencyKey, digest }: { idempotencyKey?: string; digest?: string }): Once | undefined {
    if (idempotencyKey === undefined) return undefined;
    const once = onceFor((this.#replies ??= new RecentReplies()), idempotencyKey);
    // Another call may have the same rows on this shard, and must not get this one's replies for them.
    return digest ? (identity, ...rest) => once({ ...identity, form: `${identity.form} ${digest}` }, ...rest) : once;
  }
}
