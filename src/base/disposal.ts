// Jest's sandbox on Node 20 lacks these, and `using` needs them. They are the symbols that Node itself has.
for (const name of ['dispose', 'asyncDispose']) {
  if (!(name in Symbol)) Object.defineProperty(Symbol, name, { value: Symbol.for(`nodejs.${name}`) });
}
