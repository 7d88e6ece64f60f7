import { q3 } from './q03-local-sellers.js';
import { q4 } from './q04-category-means.js';
import { q5 } from './q05-hot-items.js';
import { q6 } from './q06-seller-means.js';
import { q7 } from './q07-highest-bids.js';
import { q8 } from './q08-new-sellers.js';
import { q9 } from './q09-winning-bids.js';
import { q11 } from './q11-sessions.js';
import { q12 } from './q12-bid-counts.js';
import { q13 } from './q13-labels.js';
import { q15 } from './q15-days.js';
import { q16 } from './q16-channels.js';
import { q17 } from './q17-auction-days.js';
import { q18 } from './q18-last-bids.js';
import { q19 } from './q19-top-bids.js';
import { q20 } from './q20-enriched-bids.js';

/** Nexmark's stateful queries, by their usual numbers. */
export const QUERIES = { q3, q4, q5, q6, q7, q8, q9, q11, q12, q13, q15, q16, q17, q18, q19, q20 };

export type QueryName = keyof typeof QUERIES;
