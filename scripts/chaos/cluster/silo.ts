import { hostForParent } from '../../silo-process.js';
import { HOSTED } from './program.js';

await hostForParent(HOSTED);
