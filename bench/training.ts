/** Rows that time a whole training step. Each contender has a new process, so that its peak memory is this row's. */
import { join } from 'node:path';
import { rand, randn, runtimeInfo, type Tensor } from '../dist/index.js';
import { save } from '../dist/io/index.js';
import { parseNet } from '../dist/nn/index.js';
import { mnist } from '../peers/support/mnist.js';
import { LENET, MLP, RESNET_50 } from '../peers/support/nets.js';
import { startAlone, untilIdle, versions } from './child.js';
import type { TrainingTask } from './contenders/train.js';
import { faster, type Entrant, type Row, type Target } from './measure.js';

type DType = TrainingTask['dtype'];

const ROUND_MS = 500;
const TORCH_IN_FLOAT32 = 'torch in float32';
const OURS_IN_FLOAT32 = 'demitensor in float32';

const digits = (rows: number) => () => {
  const { data, label } = mnist('t10k');
  return { data: data.slice(0, rows), label: label.slice(0, rows) };
};

const noise = () => ({
  data: randn([16, 4, 224, 224], { seed: 1 }),
  label: rand([16], { seed: 2, max: 1000 }).to('int32', { rounding: 'down' }),
});

function trainingRow(
  net: string,
  prototxt: string,
  batchOf: () => Record<string, Tensor>,
  dtype: DType,
  targets: Target[],
): Row {
  return {
    name: `train ${net} in ${dtype}`,
    rounds: 5,
    targets,
    runsOnAvx2: true,
    async prepare({ folder, backend, threads }) {
      const [weights, batch, samples] = [
        join(folder, 'weights.safetensors'),
        join(folder, 'batch.safetensors'),
        batchOf(),
      ];
      await save(weights, parseNet(prototxt, { sampleShape: samples.data.shape.slice(1) }).init({ seed: 1 }).params);
      await save(batch, samples);
      let expected: number[] | undefined;

      async function enter(name: string, module: string, asked: DType): Promise<Entrant> {
        const child = startAlone(module);
        const { version, hasBfloat16 } = await child.ask('describe', { backend });
        versions.add(version);
        // Without kernels for it, PyTorch takes minutes for a step in bfloat16, and its users train in float32.
        const widens = name === 'torch' && asked === 'bfloat16' && !hasBfloat16;
        const task: TrainingTask = {
          net,
          prototxt,
          weights,
          batch,
          dtype: widens ? 'float32' : asked,
          rate: 0.001,
          backend,
          threads,
        };
        const { firstMs, losses } = await child.ask('prepare', task);
        // Rounding flips some ReLUs of a deep net, which moves its first gradients by 3% in PyTorch's float32 too.
        const tolerances = dtype === 'float32' ? [1e-5, 1e-2] : [3e-2, 3e-2];
        if (!(expected ??= losses).every((loss, step) => Math.abs(losses[step] / loss - 1) < tolerances[step]))
          throw new Error(`${name} has the losses ${losses}, and demitensor ${expected}`);
        await untilIdle(child);
        return {
          name: widens ? TORCH_IN_FLOAT32 : name,
          firstMs,
          round: () => child.ask('time', ROUND_MS).finally(() => untilIdle(child)),
        };
      }
      return {
        entrants: [
          await enter('demitensor', 'train.ts', dtype),
          await enter('torch', 'train_torch.py', dtype),
          ...(dtype === 'bfloat16' ? [await enter(OURS_IN_FLOAT32, 'train.ts', 'float32')] : []),
        ],
        rate: (ms) => `${Number(((1000 * samples.data.shape[0]) / ms).toPrecision(3))} samples/s`,
      };
    },
  };
}

const LEAN: Target = {
  against: ['torch', TORCH_IN_FLOAT32],
  speed: 1.4,
  text: '1.4x, in half its memory',
  meets: (ours, peer) => peer.ms / ours.ms >= 1.4 && ours.peakBytes! <= peer.peakBytes! / 2,
};

const NARROW: Target = runtimeInfo().features.includes('bf16')
  ? faster(1.4, [OURS_IN_FLOAT32])
  : { ...faster(0, [OURS_IN_FLOAT32]), text: 'none without BF16 instructions' };

export const TRAINING_ROWS: readonly Row[] = [
  trainingRow('MLP', MLP, digits(128), 'float32', [faster(1.3, ['torch'])]),
  trainingRow('LeNet', LENET, digits(64), 'float32', [faster(1.3, ['torch'])]),
  trainingRow('ResNet-50', RESNET_50, noise, 'float32', [faster(0.8, ['torch'])]),
  trainingRow('ResNet-50', RESNET_50, noise, 'bfloat16', [LEAN, NARROW]),
];
