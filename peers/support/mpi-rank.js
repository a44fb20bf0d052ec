/** A user's script for `mpiexec`. Each rank writes what it saw to RANK.json in the current folder. */
import { writeFileSync } from 'node:fs';
import { tensor, zeros } from 'demitensor';
import { openMpi } from 'demitensor/mpi';
import { sgd, Trainer } from 'demitensor/nn';
import koffi from 'koffi';

const codeOfMadvise = () => String(koffi.decode(koffi.load(null).symbol('madvise'), 'uint8_t', 16));
const before = codeOfMadvise();
const group = openMpi();
const { rank, size } = group;
const codeOf = async (task) => (async () => task())().catch((error) => error.code);

// It fills more than a bucket, and the ranks cannot share the rest evenly.
const long = new Float32Array(2 ** 20 + 5).map((_, at) => at + 3 * rank);
const short = tensor([rank, -2 * rank], { dtype: 'float16' });
group.average([short, zeros([0]), tensor(long)]);

// Rounded at each hop in bfloat16, the first would lose its ones. The second is rounded before it is sent.
const narrow = tensor([rank === 1 ? 256 : 1, 257]);
group.average([narrow], { dtype: 'bfloat16' });

const sent = tensor([2n ** 60n + BigInt(rank)], { dtype: 'int64' });
group.broadcast([sent]);

const trainer = new Trainer({
  params: { weight: tensor([10 + rank]) },
  loss: (x, context) => context.param('weight').mul(x).sum(),
  optimizer: sgd({ rate: 1 }),
  seed: 1,
  group,
  gradientDtype: 'bfloat16',
});
const { loss } = trainer.step(tensor([rank + 1 + 2 ** -10]));

// The gradients fill several buckets, which leave during the backward pass on all ranks but the last.
const sizes = { first: 2 ** 21 + 3, second: 7, third: 2 ** 20 };
const ramps = Object.values(sizes).map((length) => tensor(new Float32Array(length).map((_, at) => at % 1000)));
const large = new Trainer({
  params: {
    ...Object.fromEntries(Object.entries(sizes).map(([name, length]) => [name, zeros([length])])),
    table: zeros([5]),
  },
  loss: ({ gain, rows }, context) =>
    Object.keys(sizes)
      .reduce(
        (sum, name, at) => sum.add(context.param(name).mul(ramps[at]).sum()),
        context.param('table').take(rows).sum(),
      )
      .mul(gain),
  microBatches: (batch) => (rank === size - 1 ? [batch, batch] : [batch]),
  sparse: ['table'],
  optimizer: sgd({ rate: 1 }),
  seed: 1,
  group,
});
for (const gain of [3 * rank, 3]) large.step({ gain: tensor(gain), rows: tensor([rank, 4], { dtype: 'int32' }) });

const seen = {
  errors: Object.keys(sizes).map((name, at) => ramps[at].mulAdd(6, large.params.get(name)).abs().max().item()),
  table: large.params.get('table').toArray(),
  size,
  isPatched: codeOfMadvise() !== before,
  short: short.toArray(),
  firstWrong: long.findIndex((value, at) => value !== at + 3),
  narrow: narrow.toArray(),
  sent: String(sent.item()),
  loss,
  weight: trainer.params.get('weight').item(),
  failures: [
    await codeOf(() => trainer.save('absent/checkpoint.safetensors')),
    await codeOf(() => group.average([sent])),
    await codeOf(() => group.broadcast([zeros([2, 2]).transpose()])),
    await codeOf(() => (group.close(), group.broadcast([sent]))),
  ],
};
writeFileSync(`${rank}.json`, JSON.stringify(seen));
