import type { Row } from '../row.js';
import { ANSWER_ROWS } from './answers.js';
import { BULK_ROWS } from './bulk.js';
import { CALL_ROWS } from './calls.js';
import { CHAIN_ROWS } from './chain.js';
import { CLUSTER_ROWS } from './cluster.js';
import { COLLECTION_MEMORY_ROWS } from './collection-memory.js';
import { COLLECTION_ROWS } from './collections.js';
import { CPU_KERNEL_ROWS } from './cpu-kernels.js';
import { DRIVER_ROWS } from './driver.js';
import { DURABLE_ROWS } from './durable.js';
import { GPU_KERNEL_ROWS } from './gpu-kernels.js';
import { GRAIN_ROWS } from './grains.js';
import { LIVE_ROWS } from './live.js';
import { LOAD_ROWS } from './load.js';
import { MEMORY_ROWS } from './memory.js';
import { ORDER_ROWS } from './orders.js';
import { PAGE_RANK_ROWS } from './page-rank.js';
import { PART_ROWS } from './parts.js';
import { QUERY_ROWS } from './queries.js';
import { SEND_ROWS } from './sends.js';
import { SERVICE_ROWS } from './service.js';
import { SESSION_ROWS } from './sessions.js';
import { STARTUP_ROWS } from './startup.js';
import { STREAM_GRAIN_ROWS } from './stream-grain.js';
import { TELEMETRY_ROWS } from './telemetry.js';
import { TIMER_ROWS } from './timers.js';
import { UPLOAD_ROWS } from './upload.js';

const rows = [
  ...CALL_ROWS,
  ...BULK_ROWS,
  ...SEND_ROWS,
  ...QUERY_ROWS,
  ...LOAD_ROWS,
  ...COLLECTION_ROWS,
  ...COLLECTION_MEMORY_ROWS,
  ...PAGE_RANK_ROWS,
  ...CHAIN_ROWS,
  ...TIMER_ROWS,
  ...SESSION_ROWS,
  ...ANSWER_ROWS,
  ...ORDER_ROWS,
  ...CPU_KERNEL_ROWS,
  ...MEMORY_ROWS,
  ...LIVE_ROWS,
  ...STARTUP_ROWS,
  ...SERVICE_ROWS,
  ...GPU_KERNEL_ROWS,
  ...DRIVER_ROWS,
  ...UPLOAD_ROWS,
  ...DURABLE_ROWS,
  ...GRAIN_ROWS,
  ...PART_ROWS,
  ...STREAM_GRAIN_ROWS,
  ...CLUSTER_ROWS,
  ...TELEMETRY_ROWS,
];

export const ROWS: readonly Row[] = ['cuda', 'cpu'].flatMap((device) => rows.filter((row) => row.device === device));
