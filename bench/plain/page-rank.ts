// PageRank in plain JavaScript, in two ways. Each keeps its ranks from one iteration to the next.
import type { Graph } from '../../examples/graph/graph.js';

export type Links = Omit<Graph, 'weights'>;

export interface Ranking {
  iterate(): void;
  ranks(): ArrayLike<number>;
}

const DAMPING = 0.85;

export function rankInTypedArrays({ starts, outEnds, neighbours }: Links): Ranking {
  const vertices = outEnds.length;
  const ranks = new Float64Array(vertices).fill(1 / vertices);
  const received = new Float64Array(vertices);
  function iterate(): void {
    let stranded = 0;
    for (let vertex = 0; vertex < vertices; vertex++) {
      const end = outEnds[vertex];
      if (starts[vertex] === end) stranded += ranks[vertex];
      const amount = ranks[vertex] / (end - starts[vertex]);
      for (let edge = starts[vertex]; edge < end; edge++) received[neighbours[edge]] += amount;
    }
    const base = (1 - DAMPING + DAMPING * stranded) / vertices;
    for (let vertex = 0; vertex < vertices; vertex++) ranks[vertex] = base + DAMPING * received[vertex];
    received.fill(0);
  }
  return { iterate, ranks: () => ranks };
}

/** Actors by hand: objects in a `Map`, and a queue of messages that is read in order and never shifted. */
export function rankInMap({ starts, outEnds, neighbours }: Links): Ranking {
  const pages = new Map<number, { rank: number; received: number; links: number[] }>();
  outEnds.forEach((end, key) => {
    pages.set(key, { rank: 1 / outEnds.length, received: 0, links: Array.from(neighbours.subarray(starts[key], end)) });
  });
  function iterate(): void {
    const queue: { to: number; amount: number }[] = [];
    let stranded = 0;
    for (const { rank, links } of pages.values()) {
      if (links.length === 0) stranded += rank;
      const amount = rank / links.length;
      for (const to of links) queue.push({ to, amount });
    }
    for (const { to, amount } of queue) pages.get(to)!.received += amount;
    const base = (1 - DAMPING + DAMPING * stranded) / pages.size;
    for (const page of pages.values()) {
      page.rank = base + DAMPING * page.received;
      page.received = 0;
    }
  }
  return { iterate, ranks: () => Array.from(pages.values(), ({ rank }) => rank) };
}
