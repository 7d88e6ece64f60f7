import { actor, array, bool, dense, f64, struct, u32, u8 } from 'gpu-actors';

export const FRAMES_PER_SECOND = 60;
export const WIDTH = 512;
export const HEIGHT = 256;
const RADIUS = 0.5;
const CELL_SIZE = 4;
const CELL_CAPACITY = 24;
const COLUMNS = WIDTH / CELL_SIZE;
const ROWS = HEIGHT / CELL_SIZE;
export const BALLS = 20_000;

const body = { x: f64, y: f64, vx: f64, vy: f64, lit: bool };

/** Balls bounce off the walls and off each other, and a lit one lights those that it hits. */
export const Ball = actor('Ball', {
  key: dense(BALLS),
  state: body,
  messages: {
    spawn: { args: body },
    step: { args: { frame: u32 } },
    hit: { args: { dvx: f64, dvy: f64, lit: bool } },
  },
});

const Visitor = struct({ ball: u32, ...body });

/** A square of the grid, where neighbours meet. A frame has three rounds: `step`, `visit` and `hit`. */
export const Cell = actor('Cell', {
  key: dense(COLUMNS * ROWS),
  // A list would shrink and grow again in every frame, so this is an array and a count.
  state: { frame: u32, count: u8, visitors: array(Visitor, CELL_CAPACITY) },
  messages: { visit: { args: { frame: u32, visitor: Visitor } } },
});

const indexOf = (position: number, count: number): number =>
  Math.min(Math.max(Math.floor(position / CELL_SIZE), 0), count - 1);

export const balls = Ball.implement({
  spawn({ state }, start) {
    Object.assign(state, start);
  },

  step({ key, state, send }, { frame }) {
    if (state.vx < 0 ? state.x < RADIUS : state.x > WIDTH - RADIUS) state.vx = -state.vx;
    if (state.vy < 0 ? state.y < RADIUS : state.y > HEIGHT - RADIUS) state.vy = -state.vy;
    const x = (state.x += state.vx / FRAMES_PER_SECOND);
    const y = (state.y += state.vy / FRAMES_PER_SECOND);

    // It visits every cell that it may overlap, so that no border hides a neighbour.
    for (let row = indexOf(y - RADIUS, ROWS); row <= indexOf(y + RADIUS, ROWS); row++) {
      for (let column = indexOf(x - RADIUS, COLUMNS); column <= indexOf(x + RADIUS, COLUMNS); column++) {
        send(Cell, row * COLUMNS + column).visit({ frame, visitor: { ball: key, ...state } });
      }
    }
  },

  hit({ state }, { dvx, dvy, lit }) {
    state.vx += dvx;
    state.vy += dvy;
    state.lit ||= lit;
  },
});

export const cells = Cell.implement({
  visit({ key, state, send }, { frame, visitor: a }) {
    // A frame's first visitor clears the cell, so an empty cell costs nothing.
    if (state.frame !== frame) Object.assign(state, { frame, count: 0 });
    if (state.count === CELL_CAPACITY) throw new Error('the cell is full');

    for (let i = 0; i < state.count; i++) {
      const b = state.visitors[i];
      const [dx, dy] = [b.x - a.x, b.y - a.y];
      const distanceSquared = dx * dx + dy * dy;
      const closing = (a.vx - b.vx) * dx + (a.vy - b.vy) * dy;
      if (distanceSquared >= (2 * RADIUS) ** 2 || closing <= 0) continue;
      // Two balls may meet in several cells. The one that holds their midpoint answers.
      if (indexOf(a.y + dy / 2, ROWS) * COLUMNS + indexOf(a.x + dx / 2, COLUMNS) !== key) continue;

      const [dvx, dvy] = [(dx * closing) / distanceSquared, (dy * closing) / distanceSquared];
      send(Ball, a.ball).hit({ dvx: -dvx, dvy: -dvy, lit: b.lit });
      send(Ball, b.ball).hit({ dvx, dvy, lit: a.lit });
    }
    state.visitors[state.count++] = { ...a };
  },
});
