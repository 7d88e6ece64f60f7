import { createRequire } from 'node:module';

/** This package's package.json. */
export const manifest = createRequire(import.meta.url)('gpu-actors/package.json') as {
  readonly version: string;
  readonly description: string;
  readonly engines: { readonly node: string };
};
