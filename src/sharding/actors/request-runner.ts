import { BorrowedColumns, localArrays } from '../../actors/borrowed-columns.js';
import { checkAll, newReplies } from '../../actors/bulk-call.js';
import { endpointOf } from '../../actors/call-records.js';
import type { Core } from '../../actors/direct/core.js';
import { OperationRunner } from '../../actors/direct/runner.js';
import { forgottenReply, NO_REPLY, reusedKey } from '../../actors/idempotency.js';
import { checkKeyedCall, type Operation } from '../../actors/operations.js';
import { checkPeek, fieldsOf, findingsOf } from '../../actors/queries.js';
import { checkPatchTable, checkSetTables } from '../../actors/tables.js';
import { GpuActorsError } from '../../base/errors.js';
import { fromPortable } from '../../compiler/source/portable/import.js';
import type { WorkOrder } from '../../device/work-order.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../../engine/call-record.js';
import type { RowFailure } from '../../engine/engine.js';
import { requireType, type Method, type RecordType, type TypePlan } from '../../engine/plan.js';
import { QueryPass } from '../../engine/query/query-pass.js';
import { reused } from '../../engine/reuse.js';
import type { DeviceFunction } from '../../schema/actor.js';
import { viewOf } from '../../schema/storage.js';
import type { SendOutcome } from '../links/envelope.js';
import {
  KEYED_BATCH,
  packFailures,
  type ActorRequest,
  type AllRequest,
  type CallsRequest,
  type CallsValue,
  type ClaimRequest,
  type ConsumerRequest,
  type ManyRequest,
  type QueryRequest,
  type RowsValue,
  type SendsRequest,
  type TableChange,
} from './requests.js';
import { impliedPartsOf, mismatched, partsOf, type Signature } from './signatures.js';

/** Starts the name under which an idempotency key's claim is kept. It is longer than any such key. */
const CLAIM = '!'.repeat(257);

const SLICES_PER_ADVANCE = 256;

/** Runs callers' requests on one engine. Each is a job of the engine's scheduler. */
export class RequestRunner {
  readonly #core: Core;
  readonly #runner: OperationRunner;
  readonly #parts: Map<Signature, RecordType | TypePlan>;

  constructor(core: Core, order: WorkOrder) {
    this.#core = core;
    this.#runner = new OperationRunner(core, order);
    this.#parts = new Map(core.plan.types.flatMap((type) => [...partsOf(core.plan, type), ...impliedPartsOf(type)]));
  }

  find<T extends RecordType | TypePlan>(signature: Signature): T | undefined {
    return this.#parts.get(signature) as T | undefined;
  }

  require<T extends RecordType | TypePlan>(signature: Signature): T {
    const part = this.find<T>(signature);
    if (!part) throw mismatched(signature);
    return part;
  }

  /** A batch's time is its caller's, unless timers here depend on a time that no caller's clock can upset. */
  nowOf(callersMs: number): number {
    const { time } = this.#core;
    return time.isKept ? time.nowMs : callersMs;
  }

  /** The signal fires when the caller gives up. */
  run(
    request: Exclude<ActorRequest, ConsumerRequest> | TableChange,
    signal: AbortSignal,
  ): Promise<unknown> | undefined {
    const run = async (operation: Operation, now = 0): Promise<unknown> =>
      this.#runner.prepare(operation)(now, { signal });
    const hostColumns = (): BorrowedColumns => new BorrowedColumns(localArrays(undefined));
    switch (request.op) {
      case 'calls':
        return this.#calls(request, signal);
      case 'call': {
        const { signature, key, args, idempotencyKey, batch } = request;
        return run(
          checkKeyedCall(endpointOf(this.require(signature)), key, args, idempotencyKey!),
          this.nowOf(batch.now),
        );
      }
      case 'sends':
        return this.#sends(request, signal);
      case 'many':
        return this.#many(request, signal);
      case 'all':
        return this.#all(request, signal);
      case 'claim':
        return this.#claim(request);
      case 'query':
        if (request.kind !== 'peek') return this.#query(request, signal);
        return run(checkPeek(this.require(request.signature), request.key, request.maxEntries));
      case 'setTables':
        return run(checkSetTables(hostColumns(), this.require(request.signature), request.tables));
      case 'patchTable':
        return run(checkPatchTable(hostColumns(), this.require(request.signature), request));
      case 'replace':
        return run({ ...request, type: requireType(this.#core.plan, request.behaviour.actor) });
      case 'advance':
        return this.#advance(request.toMs, signal);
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
        now: this.nowOf(now),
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
          rejection ??
          (words[at + FAILURE_WORD] !== 0 && engine.callError(words[at + FAILURE_WORD], method, viewOf(words), 4 * at));
        if (error) failures.push({ index, error });
        else for (let i = 0; i < method.replyWords; i++) replies[filled++] = words[at + method.replyOffset / 4 + i];
      }
    }
    return { replies: replies.slice(0, filled), failures: packFailures(failures) };
  }

  async #sends({ words: given, methods, batch }: SendsRequest, signal: AbortSignal): Promise<number> {
    const own = new Map(methods.map(([id, signature]) => [id, this.require<Method>(signature)]));
    const words = given.slice();
    for (let at = 0, method; at < words.length; at += method.recordBytes / 4) {
      method = own.get(words[at + METHOD_WORD])!;
      words[at + METHOD_WORD] = method.id;
    }
    return this.#runner.runSends(words, words.byteLength, this.nowOf(batch.now), { signal });
  }

  async #many(request: ManyRequest, signal: AbortSignal): Promise<RowsValue> {
    const { rows, keys, args, collections, batch, idempotencyKey, digest } = request;
    const method = this.require<Method>(request.signature);
    const replies = newReplies(method, rows);
    const call = { method, rows, keys, args, collections, replies, now: this.nowOf(batch.now), signal };
    const { errors, failedSends } = await this.#runner.runMany(call, idempotencyKey, digest);
    return { replies, failures: packFailures(errors), failedSends };
  }

  async #all({ signature, args, idempotencyKey, batch }: AllRequest, signal: AbortSignal): Promise<RowsValue> {
    const call = checkAll(this.require(signature), args, idempotencyKey);
    const { arrays, errors, failedSends } = await this.#runner.runAll(call, this.nowOf(batch.now), signal);
    return { keys: arrays[0], replies: arrays.slice(1), failures: packFailures(errors), failedSends };
  }

  /** Gives whether it has reached the time. Otherwise its caller asks again, once this much has been committed. */
  async #advance(toMs: number, signal: AbortSignal): Promise<boolean> {
    for (let slice = 0; slice < SLICES_PER_ADVANCE && !signal.aborted; slice++) {
      if (await this.#core.timers.advance(toMs, { signal })) return true;
      if (this.#core.scheduler.holdReason) break;
    }
    return false;
  }

  async #claim({ idempotencyKey, label, call }: ClaimRequest): Promise<void> {
    const { replies } = this.#core;
    let kept;
    try {
      kept = await replies.get(CLAIM + idempotencyKey);
    } catch (error) {
      // The store's own error names the claim, and not the caller's key.
      throw (error as GpuActorsError).code === 'REPLY_FORGOTTEN' ? forgottenReply(idempotencyKey) : error;
    }
    if (kept && kept.call !== call) throw reusedKey(label, idempotencyKey);
    if (kept) return;
    replies.requireRoom?.();
    replies.set(CLAIM + idempotencyKey, { ...NO_REPLY, call });
  }

  async #query(
    { signature, kind, label, limit, after, fields, code }: QueryRequest,
    signal: AbortSignal,
  ): Promise<unknown> {
    const type = this.require<TypePlan>(signature);
    const pass = reused([code, type], () => {
      const [where, value] = fromPortable(code) as (DeviceFunction | undefined)[];
      return new QueryPass(type, label, { where, value });
    });
    const population = await this.#core.engine.open(type);
    return findingsOf({ kind, limit, after, fields: fieldsOf(type, fields, label) }, { population, pass, signal });
  }

  /** Keeps what became of the messages that a call with an idempotency key sent, for its retries. */
  keepSendOutcome(batch: string, { failedSends, error }: SendOutcome): void {
    if (batch.startsWith(KEYED_BATCH)) this.#core.replies.set(batch, { ...NO_REPLY, failedSends, rejection: error });
  }

  async keptSendOutcome(batch: string): Promise<SendOutcome | undefined> {
    const kept = batch.startsWith(KEYED_BATCH) ? await this.#core.replies.get(batch) : undefined;
    return kept && { failedSends: kept.failedSends, error: kept.rejection };
  }
}
