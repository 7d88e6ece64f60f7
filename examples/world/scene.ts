import { HEIGHT, WIDTH } from './actors.js';

const SPEED = 40;
const SPARK_RADIUS = 8;
const MAP_COLUMNS = 64;
const MAP_ROWS = 16;
const SHADES = '.:+*#';

let seed = 2024;
const between = (low: number, high: number): number =>
  low + ((high - low) * (seed = (seed * 48_271) % 0x7fff_ffff)) / 0x7fff_ffff;

/** Scattered balls, as columns. Those at the centre are lit. */
export function scatter(length: number) {
  const column = (low: number, high: number) => Float64Array.from({ length }, () => between(low, high));
  const [x, y] = [column(0, WIDTH), column(0, HEIGHT)];
  const lit = Uint8Array.from(x, (_, i) => Number(Math.hypot(x[i] - WIDTH / 2, y[i] - HEIGHT / 2) < SPARK_RADIUS));
  return { x, y, vx: column(-SPEED, SPEED), vy: column(-SPEED, SPEED), lit };
}

/** A map on which a character is darker the more points it covers. */
export function draw({ x, y }: { x: Float64Array; y: Float64Array }): string {
  const counts = Array.from({ length: MAP_ROWS }, () => new Array<number>(MAP_COLUMNS).fill(0));
  const indexOf = (share: number, count: number) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
  x.forEach((_, i) => counts[indexOf(y[i] / HEIGHT, MAP_ROWS)][indexOf(x[i] / WIDTH, MAP_COLUMNS)]++);
  const most = Math.max(1, ...counts.flat());
  return counts.map((row) => row.map((n) => SHADES[Math.ceil(((SHADES.length - 1) * n) / most)]).join('')).join('\n');
}
