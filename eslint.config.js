import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** Each folder of src/ imports only from the folders before it. */
const LAYERS = [
  'core',
  'formats',
  'ir',
  'kernels',
  'backends',
  'ops',
  'runtime',
  'tensor',
  'gpu',
  'interop/vespa',
  'io',
  'nn',
  'models',
  'search',
  'interop/caffe',
  'interop/mpi',
  'reports',
  'convert',
  'cli',
];

const layerRules = LAYERS.map((layer, position) => {
  const later = [
    ...LAYERS.slice(position + 1).map((name) => `${name.replace('interop/', '(interop/)?')}/`),
    'index\\.js$',
  ];
  const patterns = [
    { regex: `^(\\.\\./)+(${later.join('|')})`, message: `src/${layer} may not import a later layer.` },
  ];
  if (layer !== 'cli') {
    patterns.push({
      regex: '^(node:|koffi$)',
      allowTypeImports: true,
      message: 'A literal import breaks browser bundles: use core/host.ts.',
    });
  }
  // `demitensor/nn` also exports Caffe's nets, which are built on it.
  return {
    files: [`src/${layer}/**`],
    ignores: ['src/nn/index.ts'],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
});

export default defineConfig(
  { ignores: ['dist/', '.cache/', '.bundles/', '**/node_modules/'] },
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
  {
    files: ['src/**'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts'] } })],
    },
    rules: { 'import-x/no-cycle': ['error', { ignoreExternal: true }] },
  },
);
