// The page's code is the source of these functions, so it is type-checked and needs no build of its own. Each may use
// only its arguments and the browser's globals.

import { isToken } from '../../telemetry/options.js';
import { formatFigure } from '../format.js';
import { chartDrawer } from './charts.js';
import { pageOf } from './dom.js';
import { lookupDrawer } from './lookup.js';
import { runPage, type Parts } from './main.js';
import { requester } from './requests.js';
import { statusLine } from './status.js';
import { tableDrawer } from './tables.js';

const PARTS: Parts = { isToken, formatFigure, chartDrawer, pageOf, lookupDrawer, requester, statusLine, tableDrawer };

/** A loader that keeps functions' names, such as tsx, puts calls to this in their source. */
const NAME_KEEPER = 'const __name = (named) => named;';

const parts = Object.entries(PARTS).map(([name, part]) => `${name}: ${String(part)}`);

export const SCRIPT = `{\n${NAME_KEEPER}\n(${runPage})(window, {\n${parts.join(',\n')}\n});\n}\n`;
