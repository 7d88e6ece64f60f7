// The page's code is the source of these functions, so it is type-checked and needs no build of its own. Each may use
// only its arguments and the browser's globals.

import { formatFigure } from '../format.js';
import { chartDrawer } from './charts.js';
import { runPage } from './main.js';
import { tableDrawer } from './tables.js';

/** A loader that keeps functions' names, such as tsx, puts calls to this in their source. */
const NAME_KEEPER = 'const __name = (named) => named;';

export const SCRIPT = `{\n${NAME_KEEPER}\n(${runPage})(window, ${formatFigure}, ${chartDrawer}, ${tableDrawer});\n}\n`;
