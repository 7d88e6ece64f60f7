// Every metric. docs/operations.md lists them for users.

export interface Metric {
  readonly name: string;
  readonly kind: 'counter' | 'gauge' | 'histogram';
  /** Seconds, bytes, or a plain number. */
  readonly unit: 's' | 'By' | '';
  readonly description: string;
}

const ofKind =
  (kind: Metric['kind']) =>
  (name: string, description: string, unit: Metric['unit'] = ''): Metric => ({
    name: `gpu_actors.${name}`,
    kind,
    unit,
    description,
  });
const [counter, gauge, histogram] = [ofKind('counter'), ofKind('gauge'), ofKind('histogram')];

export const SILO_METRICS = {
  healthy: gauge('healthy', '1 while something that the silo needs is working, and 0 while it is not'),
  calls: counter('calls', 'Calls to actors and grains, with one for each row of a bulk call'),
  failedCalls: counter('calls.failed', 'Calls that ended in an error, whether or not they ran'),
  expiredCalls: counter('calls.expired', 'Failed calls that timed out or were aborted'),
  callDuration: histogram('call.duration', 'From a call, or the first of a batch, to its reply', 's'),
  batchSize: histogram('batch.size', 'Calls or rows in a batch'),
  rounds: counter('rounds', 'Rounds of sent messages'),
  sends: counter('sends', 'Messages that actors sent'),
  deadLetters: counter('dead_letters', 'Sent messages and timers that failed'),
  live: gauge('live', 'Actors that exist, and grains that are active'),
  liveAge: gauge('live.age', 'Time since the count of live actors or grains was begun', 's'),
  stateMemory: gauge('state.memory', "Memory that holds actors' state", 'By'),
  poolMemory: gauge('pool.memory', "Memory that the device's pool holds for arrays and temporary copies", 'By'),
  parks: counter('parks', 'Times that the resident kernel parked'),
  commitDuration: histogram('commit.duration', 'From the start of a commit until it is durable', 's'),
  failedCommits: counter('commits.failed', 'Commits that failed'),
  shardMoves: counter('shard.moves', 'Shards that moved to this silo'),
  fallbacks: counter('fallbacks', 'Work in this process that went to the CPU for want of a GPU or of its memory'),
};

export const TENANT_METRICS = {
  requests: counter('tenant.requests', 'Requests'),
  refusedRequests: counter('tenant.requests.refused', 'Requests refused for their size or their rate'),
  failedRequests: counter('tenant.requests.failed', 'Requests that ran and failed'),
  requestDuration: histogram('tenant.request.duration', "From a request's arrival to its reply", 's'),
  busy: counter('tenant.busy', 'Time with anything running', 's'),
  memory: gauge('tenant.memory', 'Device memory in use', 'By'),
  memoryLimit: gauge('tenant.memory.limit', 'The quota of device memory', 'By'),
  runningKernels: gauge('tenant.kernels.running', 'Kernels and batches that are running'),
  waitingKernels: gauge('tenant.kernels.waiting', 'Kernels and batches that wait for a turn'),
  compiledKernels: counter('tenant.kernels.compiled', 'Kernels that were not in the cache'),
  openDevices: gauge('tenant.devices', 'Open devices and silos'),
  restarts: counter('tenant.restarts', 'Times that its process crashed, faulted or overran'),
};

export type Labels = Readonly<Record<string, string>>;
