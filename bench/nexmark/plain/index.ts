import type { QueryName } from '../../../examples/nexmark/queries/index.js';
import { q15, q16, q17 } from './days.js';
import { q13, q20, q3 } from './joins.js';
import { q18, q19 } from './kept.js';
import type { PlainQuery } from './rows.js';
import { q4, q6, q9 } from './sales.js';
import { q11, q12, q5, q7, q8 } from './windows.js';

/** Each query on one thread, with Maps and objects. */
export const PLAIN: Record<QueryName, PlainQuery> = {
  q3,
  q4,
  q5,
  q6,
  q7,
  q8,
  q9,
  q11,
  q12,
  q13,
  q15,
  q16,
  q17,
  q18,
  q19,
  q20,
};

export const QUERY_NAMES = Object.keys(PLAIN) as QueryName[];
