/** The ways to quantise a row. */
import { DemitensorError, show } from '../core/errors.js';
import { BFLOAT16, findFormat, FLOAT32, FLOAT8_E4M3FN, FLOAT8_E8M0FNU, INT8, UINT8 } from './dtypes.js';
import type { Format } from './format.js';
import { binaryLayout, elementLayout, GGML_LAYOUTS, levelsLayout, type Layout } from './layouts.js';

/** The `dtype` of a quantised tensor. Later versions may add some. */
export type QuantizedDType =
  | `${'int' | 'uint'}${8 | 4}`
  | `float8_${'e4m3fn' | 'e5m2' | 'e4m3fnuz' | 'e5m2fnuz'}`
  | 'binary'
  | `rq${1 | 2 | 4}`
  | `mxfp${'8' | '8_e5m2' | '6' | '6_e3m2' | '4' | '4_ggml'}`
  | 'nvfp4'
  | `q${'8_0' | '4_0' | '4_1' | '5_0' | '5_1' | `${2 | 3 | 4 | 5 | 6}_k`}`
  | `iq4_${'nl' | 'xs'}`
  | (string & {});

export interface Scheme {
  readonly name: string;
  readonly family: 'affine' | 'binary' | 'mx' | 'nvfp4' | 'ggml' | 'rotated';
  readonly layout: Layout;
  /** A row's length is a multiple of this. */
  readonly multiple: number;
  readonly writable: boolean;
  /** Where scales are kept apart from the codes: the format of each. */
  readonly apart?: { readonly codes: Format; readonly scales: Format };
  /** For rotated codes: the standard deviation that the levels suit. */
  readonly deviation?: number;
  /** For rotated codes: the squared error that they are expected to make, as a share of the residual's squared norm. */
  readonly distortion?: number;
}

/** The tensors that may go with a quantised one's codes. */
export const SIDES = [
  'scales',
  'zeroPoints',
  'outerScales',
  'residualNorms',
  'projections',
  'centre',
  'signs',
] as const;
export type Side = (typeof SIDES)[number];
/** Those that have a value for each column, and that all rows must share. */
export const ROTATION_SIDES: readonly Side[] = ['centre', 'signs'];

/** What an affine scheme's scales may be kept in. */
export type ScaleDType = 'float32' | 'float16' | 'bfloat16';
export const SCALE_DTYPES: readonly ScaleDType[] = ['float32', 'float16', 'bfloat16'];

export const zeroPointFormat = ({ signed }: Format): Format => (signed ? INT8 : UINT8);

/** The sides that a scheme can have. */
export function sideFormatsOf({ family, apart, layout }: Scheme): Partial<Record<Side, Format>> {
  if (family === 'rotated') {
    // One bit is too rough to gain from finer ones.
    const scales = layout.code(0).format.bits === 1 ? BFLOAT16 : FLOAT32;
    return { scales, residualNorms: scales, projections: FLOAT32, centre: FLOAT32, signs: UINT8 };
  }
  if (!apart) return {};
  return {
    scales: apart.scales,
    ...(family === 'affine' && { zeroPoints: zeroPointFormat(apart.codes) }),
    ...(family === 'nvfp4' && { outerScales: FLOAT32 }),
  };
}

/** The levels are Lloyd and Max's for normal values, as whole numbers small enough for any target's product of bytes. */
function rotated(name: string, levels: readonly number[], deviation: number, distortion: number): Scheme {
  const layout = levelsLayout(name, levels);
  return { name, family: 'rotated', layout, multiple: 1, writable: true, deviation, distortion };
}

function scalesApart(
  name: string,
  family: Scheme['family'],
  element: string,
  scales: Format,
  multiple: number,
): Scheme {
  const codes = findFormat(element)!;
  return { name, family, layout: elementLayout(codes), multiple, writable: true, apart: { codes, scales } };
}

const AFFINE = ['int8', 'uint8', 'int4', 'uint4', 'float8_e4m3fn', 'float8_e5m2', 'float8_e4m3fnuz', 'float8_e5m2fnuz'];
const MX_ELEMENTS = {
  mxfp8: 'float8_e4m3fn',
  mxfp8_e5m2: 'float8_e5m2',
  mxfp6: 'float6_e2m3fn',
  mxfp6_e3m2: 'float6_e3m2fn',
  mxfp4: 'float4_e2m1fn',
};
const READ_ONLY = ['mxfp4_ggml'];

export const BINARY: Scheme = {
  name: 'binary',
  family: 'binary',
  layout: binaryLayout('little'),
  multiple: 1,
  writable: true,
};

export const SCHEMES: readonly Scheme[] = [
  ...AFFINE.map((name) => scalesApart(name, 'affine', name, FLOAT32, 1)),
  BINARY,
  rotated('rq1', [1], 1.25, 0.572),
  rotated('rq2', [3, 10], 6.625, 0.134),
  rotated('rq4', [3, 9, 15, 22, 29, 37, 48, 63], 23, 0.0097),
  ...Object.entries(MX_ELEMENTS).map(([name, element]) => scalesApart(name, 'mx', element, FLOAT8_E8M0FNU, 32)),
  scalesApart('nvfp4', 'nvfp4', 'float4_e2m1fn', FLOAT8_E4M3FN, 16),
  ...GGML_LAYOUTS.map((layout): Scheme => ({
    name: layout.name,
    family: 'ggml',
    layout,
    multiple: layout.size,
    writable: !READ_ONLY.includes(layout.name),
  })),
];

export function findScheme(dtype: unknown): Scheme | undefined {
  return SCHEMES.find(({ name }) => name === dtype);
}

/** An error suggests the schemes that can be written, unless stored bytes are what is being named. */
export function schemeOf(operation: string, dtype: unknown, isStored = false): Scheme {
  const scheme = findScheme(dtype);
  if (scheme) return scheme;
  const names = SCHEMES.filter(({ writable }) => writable || isStored)
    .map(({ name }) => name)
    .join(', ');
  throw new DemitensorError('INVALID_DTYPE', `${operation}: unknown scheme ${show(dtype)}; use one of ${names}`);
}

/** Each row starts on a byte. */
export function rowBytesOf({ layout }: Pick<Scheme, 'layout'>, columns: number): number {
  return Math.ceil((columns * layout.bytes) / layout.size);
}
