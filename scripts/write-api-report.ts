import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { apiReport } from './api-report.js';
import { ROOT } from './tools.js';

writeFileSync(join(ROOT, 'api-report.txt'), apiReport(ROOT));
