/** Terms as functions of a shader. */
import { times } from '../../core/numbers.js';
import type { Value } from '../../ir/nodes.js';
import { decode } from '../../kernels/codecs/decode.js';
import { valueType, type Lanes } from '../../kernels/codecs/lanes.js';
import { codesOf, evaluate, termsUnder, type Term } from '../../kernels/fused/terms.js';
import type { GuardTerm } from '../../ops/checks.js';
import { refuse64Bits, type ShaderLanes } from './lanes.js';
import type { Shader } from './shader.js';

/** The term, with the CPU's bits. */
export function exactTerm(term: Term): Term {
  if (term.kind !== 'map') return term;
  return { ...term, lanes: (b, args) => (b as ShaderLanes).exactly(() => term.lanes(b, args)) };
}

/** What a function of terms is given: inputs, and the sums of products and reductions. */
export function leavesOf(roots: readonly Term[]): Term[] {
  return termsUnder(roots, ({ kind }) => kind === 'map').filter(({ kind }) => kind !== 'map');
}

export type Call = (args: readonly string[]) => string[];

/**
 * A function of the bits of the roots' leaves, and of so many `others` after them. By default it gives the roots' codes.
 */
export function defineTerms(
  shader: Shader,
  roots: readonly Term[],
  others = 0,
  results = (b: ShaderLanes, known: Map<Term, Lanes>): Value[] => roots.map((root) => codesOf(b, root, known)),
): Call {
  const leaves = leavesOf(roots);
  let count = 0;
  const parameters = [...leaves.map((_, at) => `leaf${at}`), ...times(others, (at) => `other${at}`)];
  const name = shader.define(parameters, (b) => {
    const terms = termsUnder(roots, ({ kind }) => kind === 'map');
    const wide = terms.find(({ format }) => format.bits === 64);
    if (wide) throw refuse64Bits(`an operation works in ${wide.format.name}`);
    const known = new Map(
      leaves.map((leaf, at): [Term, Lanes] => {
        const { kind, format } = leaf;
        if (kind === 'input') return [leaf, decode(b, format, b.input(parameters[at]))];
        return [leaf, { format, value: b.input(parameters[at], valueType(format)) }];
      }),
    );
    for (const { args, refusal } of terms.filter((term) => 'refusal' in term) as GuardTerm[])
      shader.refuse(b, b.eq(evaluate(b, args[1], known).value, 0), refusal);
    const values = results(b, known);
    count = values.length;
    return values;
  });
  return (args) => {
    const result = shader.let(`${name}(${args.join(', ')})`);
    return times(count, (at) => `${result}[${at}]`);
  };
}
