// The graph algorithms as textbooks give them, straight from a list of edges.

export function plainGraph({ vertices, from, to, weights }, { directed }) {
  const forward = Array.from(from, (_, i) => [from[i], to[i], weights[i]]);
  const bothWays = [...forward, ...forward.map(([a, b, weight]) => [b, a, weight])];
  const perVertex = (valueOf) => Array.from({ length: vertices }, (_, vertex) => valueOf(vertex));
  function listsOf(edges) {
    const lists = perVertex(() => []);
    for (const [a, b, weight] of edges) lists[a].push([b, weight]);
    return lists;
  }
  const [leaving, touching] = [listsOf(directed ? forward : bothWays), listsOf(bothWays)];

  return {
    distances(source, weighted) {
      const result = perVertex((vertex) => (vertex === source ? 0 : Infinity));
      for (const open = new Set(result.keys()); open.size > 0;) {
        const nearest = [...open].reduce((a, b) => (result[b] < result[a] ? b : a));
        open.delete(nearest);
        for (const [b, weight] of leaving[nearest])
          result[b] = Math.min(result[b], result[nearest] + (weighted ? weight : 1));
      }
      return result;
    },
    pageRank(iterations) {
      let ranks = perVertex(() => 1 / vertices);
      while (iterations-- > 0) {
        const next = perVertex(() => 0.15 / vertices);
        leaving.forEach((edges, a) => {
          const targets = edges.length > 0 ? edges.map(([b]) => b) : [...ranks.keys()];
          for (const b of targets) next[b] += (0.85 * ranks[a]) / targets.length;
        });
        ranks = next;
      }
      return ranks;
    },
    components() {
      const result = perVertex(() => -1);
      for (const lowest of result.keys()) {
        if (result[lowest] >= 0) continue;
        const found = new Set([lowest]);
        for (const a of found) for (const [b] of touching[a]) found.add(b);
        for (const a of found) result[a] = lowest;
      }
      return result;
    },
    communities(iterations) {
      let labels = perVertex((vertex) => vertex);
      while (iterations-- > 0) {
        labels = labels.map((own, a, old) => {
          const heard = touching[a].map(([b]) => old[b]);
          const votes = (label) => heard.filter((other) => other === label).length;
          return heard.toSorted((x, y) => votes(y) - votes(x) || x - y)[0] ?? own;
        });
      }
      return labels;
    },
  };
}
