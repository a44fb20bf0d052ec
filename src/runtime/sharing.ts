import type { SharedWork } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import type { Graph, Node } from './trace.js';

/** The same graph, in which work that several products would each do on one input, such as quantising it, is a node of its own. */
export function shareInputs({ parameters, nodes, results }: Graph): Graph {
  const works = new Map<Node, { work: SharedWork<unknown>; group: { count: number; node?: Node } }>();
  const groups = new Map<Spec, Record<string, { count: number }>>();
  for (const node of nodes) {
    const work = node.op.kind === 'product' ? node.op.shareable?.(node.inputs, node.attrs) : undefined;
    if (!work) continue;
    const byKey = groups.get(node.inputs[0]) ?? {};
    groups.set(node.inputs[0], byKey);
    (byKey[work.key] ??= { count: 0 }).count++;
    works.set(node, { work, group: byKey[work.key] });
  }

  const copies = new Map<Spec, Spec>();
  const copyOf = (value: Spec): Spec => copies.get(value) ?? value;
  const rewritten = nodes.flatMap((node): Node[] => {
    const inputs = node.inputs.map(copyOf);
    const { work, group } = works.get(node) ?? {};
    const added: Node[] = [];
    if (work && group && group.count > 1) {
      if (!group.node)
        added.push(
          (group.node = {
            ...work.op.infer([inputs[0]], node.attrs),
            op: work.op,
            inputs: [inputs[0]],
            attrs: node.attrs,
            region: node.region,
          }),
        );
      added.push({ ...node, inputs: inputs.with(0, group.node), attrs: work.attrs });
    } else added.push({ ...node, inputs });
    copies.set(node, added.at(-1)!);
    return added;
  });
  return { parameters, nodes: rewritten, results: results.map(copyOf) };
}
