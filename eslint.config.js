import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

/** A layer imports only from the layers before it. */
const LAYERS = [
  'base',
  'schema',
  'telemetry',
  'compiler',
  'device',
  'kernels',
  'engine',
  'storage',
  'log',
  'actors',
  'grains',
  'sharding',
  'cluster',
  'service',
  'silo',
  'dashboard',
  'cli',
];

/** The ready-made parts are built on the public API. They share only the base layer, and types. */
const extrasRules = {
  files: ['src/extras/**'],
  rules: {
    '@typescript-eslint/no-restricted-imports': [
      'error',
      {
        patterns: [
          {
            regex: `^(\\.\\./){2,}(?!\\.\\./|base/|index\\.js$)`,
            allowTypeImports: true,
            message: 'The ready-made parts use the public API alone. Import from the root index.',
          },
        ],
      },
    ],
  },
};

const layerRules = LAYERS.map((layer, position) => {
  const later = [...LAYERS.slice(position + 1), 'extras', 'index\\.js'];
  const forbidden = `^(gpu-actors|(\\.\\.\\u002F)+(${later.join('|')})(\\u002F|$))`;
  const message = `The ${layer} layer may import only from: ${LAYERS.slice(0, position + 1).join(', ')}.`;
  return {
    files: [`src/${layer}/**`],
    rules: {
      'no-restricted-imports': ['error', { patterns: [{ regex: forbidden, message }] }],
      'no-restricted-syntax': ['error', { selector: `ImportExpression[source.value=/${forbidden}/]`, message }],
    },
  };
});

/** A cluster's failure replays from a seed only if these layers take all time and chance from what they are given. */
const message = 'Use the injected Clock or Random.';
const replayRules = {
  files: ['src/{storage,log,actors,grains,sharding,cluster}/**'],
  // The first is the real network, and the second only feeds a metric.
  ignores: ['src/cluster/nats/**', 'src/storage/timed-store.ts'],
  rules: {
    'no-restricted-globals': [
      'error',
      ...['setTimeout', 'setInterval', 'setImmediate', 'performance', 'crypto'].map((name) => ({ name, message })),
    ],
    'no-restricted-properties': [
      'error',
      ...['Date.now', 'Math.random', 'AbortSignal.timeout', 'process.hrtime'].map((name) => {
        const [object, property] = name.split('.');
        return { object, property, message };
      }),
    ],
    '@typescript-eslint/no-restricted-imports': [
      'error',
      ...['node:timers', 'node:timers/promises', 'node:perf_hooks'].map((name) => ({ name, message })),
      { name: 'node:crypto', importNames: ['randomBytes', 'randomInt', 'randomUUID'], message },
    ],
  },
};

export default defineConfig(
  { ignores: ['dist', '.tools', '.cache', '.scratch', 'coverage'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'smart'],
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', varsIgnorePattern: '^_' }],
    },
  },
  {
    files: ['src/**'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
    },
  },
  layerRules,
  extrasRules,
  replayRules,
);
