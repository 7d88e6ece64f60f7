import { u32 } from 'gpu-actors';
import { hostForParent } from '../../scripts/silo-process.js';
import { sensorsKeyedBy } from '../sensors.js';

await hostForParent([sensorsKeyedBy(u32)]);
