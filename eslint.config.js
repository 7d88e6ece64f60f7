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
  '{log,actors,grains,sharding,cluster,service,silo,dashboard}',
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
  const later = [...LAYERS.slice(position + 1).flatMap((each) => each.match(/\w+/g)), 'extras', 'index\\.js'];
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
);
