import type { Clock } from '../base/clock.js';
import { allocateWhenReady } from '../device/allocator.js';
import type { AnyBackend, Memory, Queue } from '../device/backend.js';
import type { Routine } from '../device/routine.js';
import { WorkOrder } from '../device/work-order.js';
import { bytesOf } from '../schema/storage.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { groupsFor } from './code/item-kernel.js';

type Launch = (routine: Routine, groups: number, values: object) => void;
type Copy = readonly [address: number, onHost: ArrayBufferView];

/** On a CPU, kernels over up to this much memory run on the calling thread: waking a worker costs more. */
const INLINE_BYTES = 1 << 21;

/** The device as the engine uses it between launches of turns: for allocating, copying and maintenance kernels. */
export class EngineDevice {
  readonly backend: AnyBackend;
  readonly order: WorkOrder;
  readonly telemetry: Telemetry;
  readonly clock: Clock;

  constructor(backend: AnyBackend, telemetry: Telemetry, clock: Clock) {
    this.clock = clock;
    this.telemetry = telemetry;
    this.backend = backend;
    this.order = new WorkOrder(backend);
  }

  /** Runs `attempt`, which allocates or creates queues, once the driver will not make the event loop wait for it. */
  async whenReady<T>(attempt: () => T): Promise<T> {
    return allocateWhenReady(this.backend, attempt);
  }

  /** Allocates zeroed memory. If there is room only once pending frees have run, it waits for those. */
  allocate(byteLength: number): Promise<Memory> {
    return this.whenReady(() => this.backend.allocate(byteLength));
  }

  /** Runs `work`, which launches and then copies. `bytes` estimates the memory that its kernels touch. */
  run(bytes: number, work: (launch: Launch, queue: Queue) => void, inputs: readonly Copy[] = []): Promise<void> {
    const { backend } = this;
    return this.order.run(async (queue) => {
      const inline = backend.kind === 'cpu' && bytes <= INLINE_BYTES;
      for (const [address, data] of inputs) queue.write(address, bytesOf(data));
      if (inline && inputs.length > 0) await queue.finished();
      work((routine, groups, values) => {
        if (inline) backend.runHere(routine.programOn(backend), groups, routine.arguments(values));
        else queue.launch(routine.programOn(backend), groups, routine.arguments(values));
      }, queue);
    });
  }

  /** Runs a kernel with a lane for each item. `inputs` are copied in before it, and `result` both in and back out. */
  runItems(
    routine: Routine,
    values: { count: number; [name: string]: unknown },
    bytes: number,
    inputs: Copy[] = [],
    result?: Copy,
  ): Promise<void> {
    const work = (launch: Launch, queue: Queue): void => {
      launch(routine, groupsFor(values.count), values);
      if (result) queue.read(bytesOf(result[1]), result[0]);
    };
    return this.run(bytes, work, result ? [...inputs, result] : inputs);
  }

  async read(address: number, byteLength: number): Promise<Uint8Array<ArrayBuffer>> {
    const bytes = new Uint8Array(byteLength);
    await this.order.run((queue) => queue.read(bytes, address));
    return bytes;
  }

  async readWords(address: number, count: number): Promise<Uint32Array> {
    return new Uint32Array((await this.read(address, 4 * count)).buffer);
  }

  write(address: number, data: ArrayBufferView): Promise<void> {
    return this.order.run((queue) => queue.write(address, bytesOf(data)));
  }
}
