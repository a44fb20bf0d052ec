import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** Each folder of src/ imports only from the folders before it. */
const LAYERS = [
  'support',
  'formats',
  'ir',
  'kernels',
  'backends',
  'ops',
  'graph',
  'tensor',
  'gpu',
  'vespa',
  'io',
  'nn',
  'mpi',
  'reports',
  'cli',
];

const layerRules = LAYERS.map((layer, position) => {
  const later = [...LAYERS.slice(position + 1).map((name) => `${name}/`), 'index\\.js$'];
  const patterns = [
    { regex: `^(\\.\\./)+(${later.join('|')})`, message: `src/${layer} may not import a later layer.` },
  ];
  if (layer !== 'cli') {
    patterns.push({
      regex: '^(node:|koffi$)',
      allowTypeImports: true,
      message: 'A literal import breaks browser bundles: use support/host.ts.',
    });
  }
  return { files: [`src/${layer}/**`], rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] } };
});

export default defineConfig(
  { ignores: ['dist/', '.cache/', '**/node_modules/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  {
    files: ['src/**', 'page/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  layerRules,
);
