/** What a careful engineer would write by hand to get a promise for each call, answered in a batch at the next microtask. */
export function batcher(
  handle: (key: number, value: number) => number,
): (key: number, value: number) => Promise<number> {
  let keys: number[] = [];
  let values: number[] = [];
  let resolvers: ((reply: number) => void)[] = [];
  function flush(): void {
    const [k, x, r] = [keys, values, resolvers];
    keys = [];
    values = [];
    resolvers = [];
    for (let i = 0; i < k.length; i++) r[i](handle(k[i], x[i]));
  }
  const settled = Promise.resolve();
  return (key, value) =>
    new Promise((resolve) => {
      if (keys.push(key) === 1) void settled.then(flush);
      values.push(value);
      resolvers.push(resolve);
    });
}
