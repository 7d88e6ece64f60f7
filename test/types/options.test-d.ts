// Each parameter of a public function has a type that a program can import.

import { actor, array, connect, createCatalog, createRingBuffer, GpuActorsError, groupKernel } from 'gpu-actors';
import { kernel, listDevices, openBroker, openDevice, testTurn, u32, uploadFile, validateKernel } from 'gpu-actors';
import type * as api from 'gpu-actors';
import { startService } from 'gpu-actors/service';
import type * as service from 'gpu-actors/service';
import { expectTypeOf } from 'vitest';

declare const silo: api.Silo;
type Given<F extends (...args: never[]) => unknown, Position extends number> = NonNullable<Parameters<F>[Position]>;

expectTypeOf<'TIMEOUT'>().toExtend<api.ErrorCode>();
expectTypeOf<'TIME_OUT'>().not.toExtend<api.ErrorCode>();
expectTypeOf<api.ErrorCode>().toExtend<GpuActorsError['code']>();

expectTypeOf<Given<typeof connect, 0>>().toEqualTypeOf<api.ConnectOptions>();
expectTypeOf<Given<typeof openDevice, 1>>().toEqualTypeOf<api.OpenOptions>();
expectTypeOf<Given<typeof listDevices, 0>>().toEqualTypeOf<api.DeviceNeeds>();
expectTypeOf<Given<api.Device['allocate'], 2>>().toEqualTypeOf<api.AllocateOptions>();
expectTypeOf<Given<api.MemoryPool['configure'], 0>>().toEqualTypeOf<Partial<api.PoolLimits>>();
expectTypeOf<Given<api.DeviceArray<Uint32Array>['copyFrom'], 1>>().toEqualTypeOf<api.CopyRange>();
expectTypeOf<Given<typeof openBroker, 0>>().toEqualTypeOf<api.BrokerOptions>();
expectTypeOf<Given<typeof validateKernel, 1>>().toEqualTypeOf<api.ValidateOptions>();
expectTypeOf<Given<api.GrainContext['setReminder'], 1>>().toEqualTypeOf<api.Schedule>();
expectTypeOf<Parameters<typeof uploadFile>[3]>().toEqualTypeOf<api.UploadFileOptions | undefined>();
expectTypeOf<Parameters<typeof createRingBuffer>[2]>().toEqualTypeOf<api.RingBufferOptions | undefined>();
expectTypeOf<api.SiloOptions>().toExtend<api.TelemetryOptions>();
expectTypeOf<api.SiloOptions['dashboard']>().toEqualTypeOf<api.EndpointOptions | undefined>();
expectTypeOf<Given<typeof startService, 0>>().toEqualTypeOf<service.ServiceOptions>();
expectTypeOf<service.ServiceOptions>().not.toHaveProperty('log');

const contract = { key: u32, state: { n: u32 }, messages: { bump: {} } };
type Contract = typeof contract;
const Cell = actor('Cell', contract);

const implementing: api.ImplementOptions<Contract> = { init: ({ state }) => void (state.n = 1) };
Cell.implement({ bump: ({ state }) => void state.n++ }, implementing);
const turn: api.TestTurnValues<Contract> = { state: { n: 1 } };
testTurn(Cell, turn);

const calling: api.ActorCallOptions = { idempotencyKey: 'once', timeoutMs: 1 };
await silo.get(Cell, 1, calling).bump();

const isBusy: api.Where<Contract> = ({ state }) => state.n > 1;
const nOf = ({ state }: api.QueriedActor<Contract>): number => state.n;
const scanning: api.ScanOptions<'n'> = { fields: ['n'], limit: 1 };
const filtering: api.FilterOptions<Contract> = { where: isBusy };
const ranking: api.TopOptions<Contract, 'n'> = { ...filtering, fields: ['n'] };
await Promise.all([silo.scan(Cell, isBusy, scanning), silo.sum(Cell, nOf, filtering), silo.top(Cell, 1, nOf, ranking)]);

const transacting: api.GrainCallOptions = { request: { user: 'ada' } satisfies api.RequestContext };
await silo.transaction(async () => {}, transacting);

const params = { xs: array(u32) } satisfies api.Fields;
const body: api.KernelBody<typeof params> = (i, { xs }) => void xs[i]++;
const groupBody: api.GroupKernelBody<typeof params> = (group, { xs }) => group.each((lane) => void xs[lane]++);
const grouping: api.GroupKernelOptions = { groupSize: [8, 8] satisfies api.LaunchSize };
groupKernel(params, groupBody, grouping);

const signature: api.Signature<typeof params, 'xs', 'xs', false> = { inputs: ['xs'], outputs: ['xs'] };
createCatalog().register('bump', kernel(params, body), signature);

const job: api.Job<string> = async ({ info }) => info.id;
const queuing: api.JobOptions = { priority: 1 };
expectTypeOf(await (await openBroker()).submit(job, queuing)).toEqualTypeOf<string>();
