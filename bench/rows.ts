/** Every row of the benchmark. */
import { CODE_ROWS } from './codes.js';
import { checkpointRow, listingRow, startupRow } from './commands.js';
import { EMBEDDING_ROWS } from './embedding.js';
import { FILE_ROWS } from './files.js';
import { FINE_TUNING_ROWS } from './fine-tuning.js';
import { GENERATION_ROWS } from './generation.js';
import { SHRINKING_ROWS } from './shrinking.js';
import { inProcessRow } from './in-process.js';
import type { Row } from './measure.js';
import type { Operation } from './operations.js';
import { planRow } from './plans.js';
import type { QuantizedLinear, Quantizing, Search } from './quantized.js';
import { TRAINING_ROWS } from './training.js';
import { INDEX_ROWS } from './vector-index.js';
import { EXCHANGES } from './vespa.js';
import { VNNI_ROWS } from './vnni.js';
import type { Conversion, Product } from './work.js';

type Lineup = Parameters<typeof inProcessRow>[2];
type Shape = readonly [operation: Product['operation'], rows: number, depth: number, columns: number];

const destination = (allocates: boolean): string => (allocates ? 'allocating' : 'into out');

function conversion(from: string, to: string, allocates: boolean, lineup: Lineup): Row {
  const work: Conversion = { kind: 'conversion', from, to, size: 2 ** 24, allocates };
  return inProcessRow(`16M ${from} to ${to}, ${destination(allocates)}`, work, lineup);
}

function product(dtype: string, [operation, rows, depth, columns]: Shape, lineup: Lineup, allocates = false): Row {
  const work: Product = { kind: 'product', operation, dtype, rows, depth, columns, allocates };
  const name = `${dtype} ${operation} ${rows}x${depth}x${columns}, ${destination(allocates)}`;
  const threads = lineup.threads && `, ${lineup.threads === 1 ? 'one thread' : `${lineup.threads} threads`}`;
  const title = lineup.backend ? `${lineup.inChromium ? 'Chromium' : lineup.backend} ${name}${threads}` : name;
  return inProcessRow(title, work, lineup);
}

function operation(title: string, name: Operation['operation'], speed: number, changes: Partial<Operation> = {}): Row {
  const work: Operation = {
    kind: 'operation',
    operation: name,
    dtype: 'bfloat16',
    shape: [4096, 4096],
    allocates: true,
    repeats: 1,
    ...changes,
  };
  const lineup: Lineup = { speed, against: ['torch'], listed: ['torch.compile'] };
  return inProcessRow(`op ${work.dtype} ${title}, ${destination(work.allocates)}`, work, lineup);
}

function quantizing(scheme: string, rows: number, speed: number): Row {
  const work: Quantizing = { kind: 'quantizing', scheme, rows, columns: 4096, allocates: true };
  return inProcessRow(`quantize ${rows}x4096 to ${scheme}, one thread`, work, { speed, against: ['ggml'], threads: 1 });
}

function quantizedLinear(scheme: string, rows: number, also?: Lineup['also']): Row {
  const work: QuantizedLinear = { kind: 'quantizedLinear', scheme, rows, depth: 8192, columns: 8192, allocates: false };
  const lineup: Lineup = { speed: 1, against: ['ggml'], also, listed: ['ggml repacked'] };
  return inProcessRow(`${scheme} linear ${rows}x8192x8192, int8 activations`, work, lineup);
}

function preparedLinear(scheme: string): Row {
  const work: QuantizedLinear = {
    kind: 'quantizedLinear',
    scheme,
    rows: 1,
    depth: 8192,
    columns: 8192,
    allocates: false,
    prepared: true,
  };
  return inProcessRow(`${scheme} linear 1x8192x8192, prepared`, work, {
    speed: 0.95,
    against: ['ggml', 'ggml repacked'],
  });
}

function searches(queries: number, lineupOf: (timesNumpy: number) => Lineup): Row[] {
  const common = { kind: 'search', queries, rows: 500_000, dimensions: 384, k: 10, allocates: true } as const;
  const row = (title: string, timesNumpy: number, work: Pick<Search, 'scheme' | 'activations'>): Row =>
    inProcessRow(`search ${queries} in 500k x 384, ${title}`, { ...common, ...work }, lineupOf(timesNumpy));
  return [
    row('int8, float queries', 3, { scheme: 'int8' }),
    row('int8, int8 activations', 3, { scheme: 'int8', activations: 'int8' }),
    row('binary', 15, { scheme: 'binary' }),
  ];
}

const SQUARE: Shape = ['matmul', 1024, 1024, 1024];
const ODD: Shape = ['matmul', 1000, 1001, 999];

const THIN_SHAPES: readonly Shape[] = [
  ['matmul', 1, 4096, 4096],
  ['linear', 1, 4096, 4096],
  ['matmul', 8, 4096, 4096],
  ['linear', 8, 4096, 4096],
  ['linear', 32, 4096, 4096],
  ['matmul', 4096, 4096, 8],
  ['matmul', 2048, 16, 2048],
];

/** A product's target is against the fastest of these. */
const PRODUCT_PEERS: Record<string, Lineup['against']> = {
  float32: ['numpy', 'torch', 'onnxruntime-node'],
  float16: ['numpy', 'onnxruntime-node'],
  bfloat16: ['torch'],
  int8: ['torch'],
};

function products(dtype: string, against: Lineup['against']): Row[] {
  return [
    ...[SQUARE, ODD].map((shape) => product(dtype, shape, { speed: dtype === 'int8' ? 1 : 1.1, against }, true)),
    ...THIN_SHAPES.map((shape) => product(dtype, shape, { speed: 0.95, against })),
  ];
}

const SECOND_THREAD = { speed: 1.7, against: ['demitensor on one thread'] } as const;

const WASM_LINEUPS: readonly Lineup[] = [
  { threads: 1, speed: 1.2, against: ['tfjs-wasm', 'jax-js', 'numpy-ts'] },
  { threads: 2, ...SECOND_THREAD },
  { inChromium: true, threads: 1, speed: 1.2, against: ['tfjs-wasm', 'jax-js'] },
  { inChromium: true, threads: 2, speed: 1.2, against: ['tfjs-wasm', 'jax-js'], also: SECOND_THREAD },
];

const FLOAT16_IN_JAVASCRIPT = ['onnxruntime-node', '@petamoriken/float16'] as const;

export const ROWS: readonly Row[] = [
  conversion('float32', 'float16', false, { speed: 1, against: ['torch'], listed: FLOAT16_IN_JAVASCRIPT }),
  conversion('float32', 'bfloat16', false, { speed: 1, against: ['torch'], listed: ['ml_dtypes'] }),
  conversion('float32', 'float16', true, { speed: 2, against: ['torch'], listed: FLOAT16_IN_JAVASCRIPT }),
  conversion('float32', 'bfloat16', true, { speed: 2, against: ['torch'], listed: ['ml_dtypes'] }),
  ...['float8_e4m3fn', 'float8_e5m2'].flatMap((fp8) => [
    conversion('float32', fp8, false, { speed: 1.2, against: ['torch'], listed: ['ml_dtypes'] }),
    conversion(fp8, 'float32', false, { speed: 5, against: ['torch'], listed: ['ml_dtypes'] }),
  ]),
  conversion('float32', 'float4_e2m1fn', false, { speed: 30, against: ['ml_dtypes'] }),
  ...Object.entries(PRODUCT_PEERS).flatMap(([dtype, against]) => products(dtype, against)),
  ...WASM_LINEUPS.map((lineup) => product('float32', SQUARE, { backend: 'wasm', ...lineup }, true)),
  operation('add 16M', 'add', 1, { allocates: false }),
  operation('sum 16M', 'sum', 1),
  operation('softmax 4096x4096', 'softmax', 1.5),
  operation('layerNorm 4096x4096', 'layerNorm', 1.5),
  operation('compiled gelu(a*b + a) 16M', 'geluChain', 4),
  operation('transposing copy 4096x4096', 'transpose', 1.5),
  operation('transposing copy 4096x4096', 'transpose', 1.5, { allocates: false }),
  operation('1000 adds of 16', 'add', 1, { shape: [16], repeats: 1000 }),
  ...['float32', 'bfloat16'].map((dtype) =>
    operation('causal attention 12x2048x64', 'attention', 1.2, { dtype, shape: [1, 12, 2048, 64] }),
  ),
  planRow,
  quantizing('q8_0', 4096, 4),
  quantizing('q4_0', 4096, 3),
  quantizing('q4_k', 1024, 3),
  quantizedLinear('q4_0', 1, { speed: 3, against: ['torch'] }),
  quantizedLinear('q4_0', 32),
  ...['q8_0', 'q4_k'].flatMap((scheme) => [1, 32].map((rows) => quantizedLinear(scheme, rows))),
  ...['q4_0', 'q4_k'].map(preparedLinear),
  ...searches(1, (speed) => ({ speed, against: ['numpy'], also: { speed: 1, against: ['faiss', 'numkong'] } })),
  ...searches(100, () => ({ speed: 1, against: ['faiss'], listed: ['numpy', 'numkong'] })),
  ...VNNI_ROWS,
  ...CODE_ROWS,
  ...INDEX_ROWS,
  ...TRAINING_ROWS,
  ...FINE_TUNING_ROWS,
  ...EMBEDDING_ROWS,
  ...GENERATION_ROWS,
  ...SHRINKING_ROWS,
  ...EXCHANGES.map(([name, work]) => inProcessRow(name, work, { speed: 1, against: ['vespajlib'] })),
  startupRow,
  checkpointRow,
  listingRow,
  ...FILE_ROWS,
];
