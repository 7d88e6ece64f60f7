// The sensors example on its generated stream, with every score compared with what the handler gives in Node.
import { startSilo, testTurn, type DeviceName } from 'gpu-actors';
import { DETECTORS } from '../../examples/sensors/detectors.js';
import { EwmaSensor, ewmaSensors } from '../../examples/sensors/ewma.js';
import { GeneratedSource } from '../../examples/sensors/generate.js';
import type { ScoreFile } from '../../examples/sensors/output.js';
import { scoreAll } from '../../examples/sensors/score.js';
import { requireReplies } from '../measure.js';
import { digits, whole } from '../table.js';

/** Scores generated readings and gives a sentence on what it saw. It rejects at the first wrong score. */
export async function scoreGenerated(device: DeviceName, sensors: number, readings: number): Promise<string> {
  const detector = DETECTORS.ewma;
  await using silo = await startSilo({ actors: detector.actors, device });
  const source = new GeneratedSource(sensors, readings);
  const { rows, scoringMs } = await scoreAll(silo, {
    detector,
    source,
    top: 0,
    output: checker(sensors),
    onProgress() {},
  });
  return (
    `${digits(rows / scoringMs / 1e3)} M/s in bulk calls, the first included. All ${whole(rows)} scores of ` +
    `${whole(sensors)} sensors have the bits that Node gives.`
  );
}

/** Takes the place of the output file. The generated sensors report in turn, so a row's number gives its sensor. */
function checker(sensors: number): ScoreFile {
  const states = Array.from({ length: sensors }, () => ({ count: 0, mean: 0, variance: 0 }));
  const turn = { ...testTurn(EwmaSensor) };
  let rows = 0;
  return {
    async append(_, values, scores) {
      const who = `The batch that began with reading ${rows}`;
      const expected = new Float64Array(scores.length);
      for (let row = 0; row < scores.length; row++) {
        turn.state = states[rows++ % sensors];
        expected[row] = ewmaSensors.handlers.observe(turn, { value: values[row] });
      }
      requireReplies(who, scores, expected);
    },
  };
}
