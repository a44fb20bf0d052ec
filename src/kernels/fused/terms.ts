/** What a fused kernel computes: a graph of terms over one index space, some of whose axes may be reduced. */
import type { Format } from '../../formats/format.js';
import { computeFormat } from '../../formats/promotion.js';
import type { Expressions } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import { convert } from '../codecs/convert.js';
import { decodeLowBits } from '../codecs/decode.js';
import type { Encoded, Lanes } from '../codecs/lanes.js';
import type { View } from '../view.js';

export type Reducer = 'add' | 'min' | 'max';

/** A view, broadcast to the index space. */
export interface InputTerm {
  readonly kind: 'input';
  readonly format: Format;
  readonly view: View;
}

/** The finished sums of the product that the terms follow. */
export interface SumsTerm {
  readonly kind: 'sums';
  readonly format: Format;
  /** In their place, the Euclidean norm of the packed row that each is with. */
  readonly rowNorms?: boolean;
}

/** A function of its arguments' elements at the same place. */
export interface MapTerm {
  readonly kind: 'map';
  readonly format: Format;
  /** With the formats, it identifies the code. */
  readonly name: string;
  readonly args: readonly Term[];
  /** Whether it is slower to work out again than to store and load. */
  readonly costly?: boolean;
  /** Whether it is the same all along a row, so that it need be worked out only once for each. */
  readonly perRow?: boolean;
  /** The result in its compute format, to be rounded or wrapped when need be; or its codes, if it rounds itself. */
  lanes(b: Expressions, args: readonly Lanes[]): Value | Encoded;
}

/** Its argument, combined over the reduced axes in a 32- or 64-bit format, and broadcast back. NaN propagates. */
export interface ReduceTerm {
  readonly kind: 'reduce';
  readonly format: Format;
  readonly name: Reducer;
  /** With a condition, which is 0 or 1 for each row, it is needed only where that is 1. Elsewhere it may be anything. */
  readonly args: readonly [Term] | readonly [values: Term, condition: Term];
}

export type Term = InputTerm | SumsTerm | MapTerm | ReduceTerm;

export function inputTerm(view: View): InputTerm {
  return { kind: 'input', format: view.format, view };
}

/** A function of its arguments' values. */
export function mapTerm(
  name: string,
  format: Format,
  args: readonly Term[],
  build: (b: Expressions, values: Value[]) => Value,
): MapTerm {
  return {
    kind: 'map',
    name,
    format,
    args,
    lanes: (b, lanes) =>
      build(
        b,
        lanes.map(({ value }) => value),
      ),
  };
}

/** A function of reductions and of scalars, in the format of the first. */
export function rowTerm(name: string, args: readonly Term[], build: Parameters<typeof mapTerm>[3]): MapTerm {
  return { ...mapTerm(`row.${name}`, args[0].format, args, build), perRow: true };
}

/** The row terms that roots use directly, or through terms that vary along the row. */
export function rowTermsUnder(roots: readonly Term[]): Term[] {
  const perRow = (term: Term): boolean => term.kind === 'map' && term.perRow === true;
  return termsUnder(roots, (term) => term.kind === 'map' && !perRow(term)).filter(perRow);
}

export function argsOf(term: Term): readonly Term[] {
  return term.kind === 'map' || term.kind === 'reduce' ? term.args : [];
}

/** Every term that the roots depend on, each after its arguments. `enters` can keep the walk out of a term. */
export function termsUnder(roots: readonly Term[], enters?: (term: Term) => boolean): Term[] {
  const order: Term[] = [];
  const visit = (term: Term): void => {
    if (order.includes(term)) return;
    if (!enters || enters(term)) argsOf(term).forEach(visit);
    order.push(term);
  };
  roots.forEach(visit);
  return order;
}

/** Names what terms compute. `nameInput` says how each input is laid out. */
export function nameTerms(terms: readonly Term[], nameInput: (term: InputTerm) => string): string {
  let name = '';
  for (const term of terms) {
    name +=
      term.kind === 'input'
        ? nameInput(term)
        : term.kind === 'sums'
          ? term.rowNorms
            ? 'norms'
            : 'sums'
          : term.kind === 'map'
            ? term.name
            : `reduce.${term.name}`;
    for (const arg of argsOf(term)) name += `_${terms.indexOf(arg)}`;
    name += `:${term.format.name},`;
  }
  return name;
}

/** Copies of the roots in which `replacement`, where it gives one, stands for a term. */
export function substitute(roots: readonly Term[], replacement: (term: Term) => Term | undefined): Term[] {
  const copies = new Map<Term, Term>();
  const copy = (term: Term): Term => {
    if (!copies.has(term))
      copies.set(term, replacement(term) ?? ('args' in term ? ({ ...term, args: term.args.map(copy) } as Term) : term));
    return copies.get(term)!;
  };
  return roots.map(copy);
}

/** Copies of the roots that read other views. */
export function withViews(roots: readonly Term[], change: (view: View) => View): Term[] {
  return substitute(roots, (term) => (term.kind === 'input' ? inputTerm(change(term.view)) : undefined));
}

/** Builds a term's lanes, given those of every term under it that is not a map. It adds what it builds to `known`. */
export function evaluate(b: Expressions, term: Term, known: Map<Term, Lanes>): Lanes {
  let lanes = known.get(term);
  if (!lanes) {
    const { format, args, lanes: build } = term as MapTerm;
    const result = build(
      b,
      args.map((arg) => evaluate(b, arg, known)),
    );
    if ('codes' in result) lanes = { ...decodeLowBits(b, format, result.codes), overflowed: result.overflowed };
    else
      lanes =
        format.kind === 'float' ? { format: computeFormat(format), value: result } : decodeLowBits(b, format, result);
    known.set(term, lanes);
  }
  return lanes;
}

/** A term's codes: here a float that has stayed in its compute format is rounded. */
export function codesOf(b: Expressions, term: Term, known: Map<Term, Lanes>): Value {
  const lanes = evaluate(b, term, known);
  return lanes.codes ?? convert(b, lanes, term.format).codes;
}
