// The machine instructions that the engine issues for a turn of the benchmark's sensor, with dense keys.
import { dense } from 'gpu-actors';
import { emitPtx } from '../../src/compiler/emit/ptx.js';
import { bulkSource } from '../../src/engine/code/row-source.js';
import { rowsPerLaneOf } from '../../src/engine/gpu/long-runs.js';
import { sensorsKeyedBy } from '../sensors.js';
import { gpuKernelsOf, analysisOf } from './engine-kernels.js';
import { disassemble, type MachineInstruction } from './machine-code.js';
import { shortestCycle } from './paths.js';

const sensors = sensorsKeyedBy(dense(2 ** 20));
const codeOf = (name: string): MachineInstruction[] => disassemble(emitPtx(gpuKernelsOf(sensors).get(name)!()));

const [ROOT, QUOTIENT, PEAK] = [/MUFU\.RSQ64H/, /MUFU\.RCP64H/, /FMNMX/];
const [TO_HOST, FROM_HOST] = [/STG\.E\.64\.STRONG\.SYS/, /LDG\.E\.64\.STRONG\.SYS/];

/** Once round the resident kernel's loop: a turn that commits, both words of its reply, and the poll for the next call. */
export function loneCall(): { instructions: number; barriers: number } {
  const path = shortestCycle(codeOf('silo.calls'), [ROOT, QUOTIENT, PEAK, TO_HOST, TO_HOST, FROM_HOST, /^BAR/]);
  return { instructions: path.length, barriers: path.filter(({ opcode }) => opcode === 'BAR').length };
}

/** A turn that commits in the one lane that runs an actor's long run, with its share of the checkpoints. */
export function busyTurn(): number {
  const code = codeOf('Sensor.observe.longRuns');
  const turn = shortestCycle(code, [PEAK]);
  const withCheckpoint = shortestCycle(code, [PEAK, /^STS/]);
  const analysis = analysisOf(sensors);
  return (
    turn.length +
    (withCheckpoint.length - turn.length) / rowsPerLaneOf(bulkSource(analysis, analysis.plan.methods.find(Boolean)!))
  );
}
