import { startSilo } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { Ball, balls, cells, HEIGHT, WIDTH } from '../../examples/world/actors.js';
import { scatter } from '../../examples/world/scene.js';
import { DEVICES, ON_REAL_GPU } from '../support/devices.js';
import { runBundled } from './example.js';

/** No grid: each ball looks at every other. */
function plainFrame(world) {
  const moved = world.map(({ x, y, vx, vy, lit }) => {
    if (x < 0.5) vx = Math.abs(vx);
    if (y < 0.5) vy = Math.abs(vy);
    if (x > WIDTH - 0.5) vx = -Math.abs(vx);
    if (y > HEIGHT - 0.5) vy = -Math.abs(vy);
    return { x: x + vx / 60, y: y + vy / 60, vx, vy, lit };
  });
  return moved.map((ball) => {
    const next = { ...ball };
    for (const other of moved) {
      if (other === ball || Math.hypot(other.x - ball.x, other.y - ball.y) >= 1) continue;
      const angle = Math.atan2(other.y - ball.y, other.x - ball.x);
      const speed = (ball.vx - other.vx) * Math.cos(angle) + (ball.vy - other.vy) * Math.sin(angle);
      if (speed <= 0) continue;
      next.vx -= speed * Math.cos(angle);
      next.vy -= speed * Math.sin(angle);
      next.lit |= other.lit;
    }
    return next;
  });
}

const rowsOf = ({ x, y, vx, vy, lit }) =>
  Array.from(x, (_, i) => ({ x: x[i], y: y[i], vx: vx[i], vy: vy[i], lit: lit[i] }));
const keysTo = (length) => Uint32Array.from({ length }, (_, key) => key);

describe.each(DEVICES)('on %s', (device) => {
  test('crowds in two corners move as in a plain implementation', async () => {
    const [count, frames] = device === 'cuda' && !ON_REAL_GPU ? [60, 12] : [600, 20];
    const start = scatter(count);
    const side = 2 * Math.sqrt(count / 2);
    const cornered = (column, size) => column.map((at, i) => (i % 2 ? size - (side * at) / size : (side * at) / size));
    start.x = cornered(start.x, WIDTH);
    start.y = cornered(start.y, HEIGHT);
    start.lit = start.lit.map((_, i) => Number(i < count / 10));

    await using silo = await startSilo({ actors: [balls, cells], device });
    await silo.many(Ball, keysTo(count)).spawn(start);
    let world = rowsOf(start);
    for (let frame = 1; frame <= frames; frame++) {
      expect(await silo.all(Ball).step({ frame })).toMatchObject({ errors: [], failedSends: 0 });
      world = plainFrame(world);
    }

    const near = (ball) => Object.fromEntries(Object.entries(ball).map(([name, x]) => [name, expect.closeTo(x, 5)]));
    expect(rowsOf((await silo.scan(Ball)).state)).toEqual(world.map(near));
    expect(world.filter(({ lit }) => lit).length).toBeGreaterThan(count / 5);
  });

  test('a full cell turns visitors away, frame after frame', async () => {
    await using silo = await startSilo({ actors: [balls, cells], device });
    await silo.many(Ball, keysTo(26)).spawn({ x: 2, y: 2, vx: 0, vy: 0, lit: false });
    for (const frame of [1, 2]) expect((await silo.all(Ball).step({ frame })).failedSends).toBe(2);
  });
});

test('the example draws the lit balls and reports its frame time', async () => {
  const { status, stdout, stderr } = await runBundled('world');
  expect(status, stderr).toBe(0);
  expect(stdout).toMatch(/^[.:+*]*#[.:+*#]*$/m);
  expect(stdout).toMatch(/^Frame time: .*median \d+\.\d ms/m);
  expect(stdout).not.toContain('cell full');
});
