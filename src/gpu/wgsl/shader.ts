/** Writes one compute shader. Sizes, strides and scalars go in its uniform block, so shapes of one layout class share code. */
import { times } from '../../core/numbers.js';
import type { Value } from '../../ir/nodes.js';
import type { Storage } from '../../kernels/job.js';
import type { View } from '../../kernels/view.js';
import type { Refusal } from '../../ops/checks.js';
import { EXACT_FLOATS } from './exact-floats.js';
import { ShaderLanes } from './lanes.js';
import { COMPARISONS, hex } from './operations.js';

/** Every device takes so many workgroups along one axis. */
export const MOST_GROUPS = 65535;

/** What a device has beyond the least that WebGPU promises. */
export interface Abilities {
  readonly halves: boolean;
  /** Where all subgroups have one size, and shaders can number them. */
  readonly subgroupSize?: number;
  /** The size of every workgroup: 256, or 128 on a device in compatibility mode. */
  readonly threads: number;
  readonly mostBuffers: number;
  readonly mostBytes: number;
}

export interface Binding {
  readonly storage: Storage;
  /** How many words an element of its array has. */
  readonly width: number;
  readonly access: 'read' | 'read_write' | 'atomic';
}

/** What a call reports in its status word: the complement of the first refusal's place in a list, or else 0. */
export interface Status {
  readonly storage: Storage;
  readonly refusals: Refusal[];
}

export const wordsType = (width: number): string => (width === 1 ? 'u32' : `vec${width}u`);

export class Shader {
  readonly bindings: Binding[] = [];
  /** Words, and the host's scalars, which are read at each call. */
  readonly uniforms: (number | View)[] = [];
  readonly zero = this.uniform(0);
  readonly #extensions = new Set<'f16' | 'subgroups'>();
  readonly #declarations = new Set([COMPARISONS]);
  readonly #functions = new Map<string, string>();
  readonly #lines: string[] = [];
  #names = 0;

  constructor(
    readonly abilities: Abilities,
    private readonly status: Status,
  ) {}

  get threads(): number {
    return this.abilities.threads;
  }

  /** Negative numbers wrap, as the arithmetic on them does. */
  uniform(value: number | View): string {
    return `uniforms.u${this.uniforms.push(value) - 1}`;
  }

  buffer(storage: Storage, width = 1, access: Binding['access'] = 'read'): string {
    const at = this.bindings.findIndex((each) => each.storage === storage && each.width === width);
    return `buffer${at < 0 ? this.bindings.push({ storage, width, access }) - 1 : at}`;
  }

  /** An element of a buffer. Tiles and runs overhang their tensors, and WGSL lets a read out of bounds end the thread. */
  element(storage: Storage, index: string, width = 1): string {
    const array = this.buffer(storage, width);
    return `${array}[min(${index}, arrayLength(&${array}) - 1u)]`;
  }

  enable(extension: 'f16' | 'subgroups'): void {
    this.#extensions.add(extension);
  }

  /** Adds text outside `main`, unless it is there. */
  declare(text: string): void {
    this.#declarations.add(text);
  }

  /** A function of `u32`s that gives an array of them. */
  define(parameters: readonly string[], build: (b: ShaderLanes) => readonly Value[]): string {
    const b = new ShaderLanes();
    const results = build(b);
    const signature = `(${parameters.map((name) => `${name}: u32`).join(', ')}) -> array<u32, ${results.length}>`;
    const text = `${signature} {\n${b.bodyOf(results, this.zero)}\n}`;
    if (b.usesExactFloats) this.declare(EXACT_FLOATS);
    if (!this.#functions.has(text)) this.#functions.set(text, `lanes${this.#functions.size}`);
    return this.#functions.get(text)!;
  }

  /** Makes the call fail where the mask is set. */
  refuse(b: ShaderLanes, mask: Value, refusal: Refusal): void {
    const { storage, refusals } = this.status;
    if (!refusals.includes(refusal)) refusals.push(refusal);
    b.onlyIf(mask, `atomicMax(&${this.buffer(storage, 1, 'atomic')}, ${this.uniform(~refusals.indexOf(refusal))});`);
  }

  line(text: string): void {
    this.#lines.push(text);
  }

  /** Names a value. */
  let(text: string, keyword: 'let' | 'var' = 'let'): string {
    const name = `t${this.#names++}`;
    this.line(`${keyword} ${name} = ${text};`);
    return name;
  }

  block(header: string, body: () => void): void {
    this.line(`${header} {`);
    body();
    this.line('}');
  }

  loop(start: string, end: string, step: string, body: (index: string) => void): void {
    const index = `t${this.#names++}`;
    this.block(`for (var ${index} = ${start}; ${index} < ${end}; ${index} += ${step})`, () => body(index));
  }

  /** The body of `main` knows its workgroup as `group`, and its place in that as `thread`. */
  source(groups: number): string {
    const subgroups = this.#extensions.has('subgroups');
    const count = this.uniform(groups);
    const arrays = this.bindings.map(({ width, access }, at) => {
      const type = access === 'atomic' ? 'atomic<u32>' : `array<${wordsType(width)}>`;
      return `@group(0) @binding(${at + 1}) var<storage, ${access === 'read' ? access : 'read_write'}> buffer${at}: ${type};`;
    });
    const place = subgroups
      ? '@builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) member: u32'
      : '@builtin(local_invocation_index) thread: u32';
    return [
      ...[...this.#extensions].map((name) => `enable ${name};`),
      ...(subgroups ? ['diagnostic(off, subgroup_uniformity);'] : []),
      `struct Uniforms { ${times(this.uniforms.length, (at) => `u${at}: u32`).join(', ')} }`,
      '@group(0) @binding(0) var<uniform> uniforms: Uniforms;',
      ...arrays,
      ...this.#declarations,
      ...Array.from(this.#functions, ([text, name]) => `fn ${name}${text}`),
      `@compute @workgroup_size(${this.threads})`,
      `fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, ${place}) {`,
      'let group = id.y * grid.x + id.x;',
      `if (group >= ${count}) { return; }`,
      ...(subgroups ? [`let thread = subgroup * ${hex(this.abilities.subgroupSize!)} + member;`] : []),
      ...this.#lines,
      '}',
    ].join('\n');
  }
}
