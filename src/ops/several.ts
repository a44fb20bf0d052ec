/**
 * Operations with several results. To interpreters such an operation has one value, a bundle of words, and each result is a
 * view of a part of it. So tracing, buffer planning and both devices need no case of their own for it.
 */
import { product, roundUp } from '../core/numbers.js';
import { UINT32 } from '../formats/dtypes.js';
import { CACHE_LINE } from '../ir/builder.js';
import { rowMajorStrides, type View } from '../kernels/view.js';
import { apply, wantsExpansions } from './apply.js';
import type { Device } from './device.js';
import type { KernelOp, ViewOp } from './op.js';
import type { Spec } from './shapes.js';

/** As a `KernelOp`. Its results have 32-bit elements, and gradients pass only through its expansion. */
export interface SeveralResults<Attrs> extends Pick<KernelOp<Attrs>, 'name' | 'onlyLaunches'> {
  infer(inputs: readonly Spec[], attrs: Attrs): Spec[];
  lower(device: Device, inputs: readonly View[], outputs: readonly View[], attrs: Attrs): void;
  expand?(inputs: readonly Spec[], attrs: Attrs): Spec[];
}

interface Member extends Spec {
  readonly start: number;
}

const endOf = ({ start, shape }: Member): number => start + product(shape);

function membersOf(results: readonly Spec[]): Member[] {
  const members: Member[] = [];
  for (const { format, shape } of results)
    members.push({ format, shape, start: members.length > 0 ? roundUp(endOf(members.at(-1)!), CACHE_LINE / 4) : 0 });
  return members;
}

function viewIn(bundle: View, { format, shape, start }: Member): View {
  return { ...bundle, format, shape, strides: rowMajorStrides(shape), offset: bundle.offset + start };
}

const member: ViewOp<Member> = {
  kind: 'view',
  name: 'member',
  infer: (_, { format, shape }) => ({ format, shape }),
  view: (bundle, _, own) => viewIn(bundle, own),
};

/** Gives the function that applies it. */
export function withSeveralResults<Attrs>(
  rule: SeveralResults<Attrs>,
): (inputs: readonly Spec[], attrs: Attrs) => Spec[] {
  const op: KernelOp<{ attrs: Attrs; members: readonly Member[] }> = {
    kind: 'kernel',
    name: rule.name,
    onlyLaunches: rule.onlyLaunches,
    infer: (_, { members }) => ({ format: UINT32, shape: [endOf(members.at(-1)!)] }),
    lower: (device, inputs, bundle, { attrs, members }) =>
      rule.lower(
        device,
        inputs,
        members.map((own) => viewIn(bundle, own)),
        attrs,
      ),
  };
  return (inputs, attrs) => {
    if (rule.expand && wantsExpansions()) return rule.expand(inputs, attrs);
    const members = membersOf(rule.infer(inputs, attrs));
    const bundle = apply(op, inputs, { attrs, members });
    return members.map((own) => apply(member, [bundle], own));
  };
}
