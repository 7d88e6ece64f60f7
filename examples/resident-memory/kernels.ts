import { array, createCatalog, f32, kernel } from 'gpu-actors';

/** One step of heat spreading along a rod whose ends are insulated. */
const diffuse = kernel({ rate: f32, before: array(f32), after: array(f32) }, (i, { rate, before, after }) => {
  const left = before[Math.max(i - 1, 0)];
  const right = before[Math.min(i + 1, before.length - 1)];
  after[i] = before[i] + rate * (left - 2 * before[i] + right);
});

export const catalog = createCatalog();
export const diffusion = catalog.register('diffuse', diffuse, { inputs: ['before'], outputs: ['after'] });
