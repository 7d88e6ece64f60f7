/** Edge `i` goes from vertex `from[i]` to vertex `to[i]`. Vertices are numbered from 0. */
export interface EdgeList {
  readonly vertices: number;
  readonly from: ArrayLike<number>;
  readonly to: ArrayLike<number>;
  readonly weights: ArrayLike<number>;
}

/**
 * The edges by vertex, as actors read them from tables. Those that leave vertex `v` run from `starts[v]` to `outEnds[v]`,
 * and those that enter it from there to `starts[v + 1]`. An undirected edge leaves both its ends.
 */
export interface Graph {
  readonly starts: Uint32Array;
  readonly outEnds: Uint32Array;
  readonly neighbours: Uint32Array;
  readonly weights: Float64Array;
}

export function buildGraph({ vertices, from, to, weights }: EdgeList, { directed }: { directed: boolean }): Graph {
  const starts = new Uint32Array(vertices + 1);
  for (let edge = 0; edge < from.length; edge++) {
    starts[from[edge] + 1]++;
    starts[to[edge] + 1]++;
  }
  for (let vertex = 0; vertex < vertices; vertex++) starts[vertex + 1] += starts[vertex];

  const ends = starts.slice(0, vertices);
  const listed = { neighbours: new Uint32Array(2 * from.length), weights: new Float64Array(2 * from.length) };
  function list(owners: ArrayLike<number>, others: ArrayLike<number>): void {
    for (let edge = 0; edge < owners.length; edge++) {
      const at = ends[owners[edge]]++;
      listed.neighbours[at] = others[edge];
      listed.weights[at] = weights[edge];
    }
  }
  list(from, to);
  const outEnds = directed ? ends.slice() : ends;
  list(to, from);
  return { starts, outEnds, ...listed };
}

/** Seeded towns of 50 vertices. Most edges stay in their town, and the rest favour a few hubs. */
export function generateEdges(vertices: number, edges: number, seed = 1): EdgeList {
  const random = (): number => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const from = new Uint32Array(edges).map(() => random() * vertices);
  const to = from.map((vertex) =>
    random() < 0.9 ? Math.min(vertex - (vertex % 50) + random() * 50, vertices - 1) : random() ** 3 * vertices,
  );
  return { vertices, from, to, weights: new Float64Array(edges).map(random) };
}
