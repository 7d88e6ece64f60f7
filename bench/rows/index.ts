import type { Row } from '../row.js';
import { BULK_ROWS } from './bulk.js';
import { CALL_ROWS } from './calls.js';
import { MEMORY_ROWS } from './memory.js';
import { STARTUP_ROWS } from './startup.js';

const rows = [...CALL_ROWS, ...BULK_ROWS, ...MEMORY_ROWS, ...STARTUP_ROWS];

export const ROWS: readonly Row[] = ['cuda', 'cpu'].flatMap((device) => rows.filter((row) => row.device === device));
