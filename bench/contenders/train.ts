/** Our side of a training row. python/train_torch.py is its twin. */
import { configure, runtimeInfo, type Tensor } from '../../dist/index.js';
import { load } from '../../dist/io/index.js';
import { parseNet, sgd, Trainer, type NetBatch } from '../../dist/nn/index.js';
import { answer } from './serve.js';

export interface TrainingTask {
  readonly net: string;
  readonly prototxt: string;
  /** Paths of safetensors files. */
  readonly weights: string;
  readonly batch: string;
  readonly dtype: 'float32' | 'bfloat16';
  readonly rate: number;
  readonly backend: string;
  readonly threads: number;
}

let step: () => number;

/** The trainer copies the first weights. Like PyTorch's side, this lets go of them before the first step. */
function trainerFor({ prototxt, dtype, rate }: TrainingTask, batch: NetBatch): Trainer<NetBatch> {
  const net = parseNet(prototxt, { sampleShape: batch.data!.shape.slice(1) });
  const optimizer = sgd({ rate, momentum: 0.9, weightDecay: 1e-4 });
  return new Trainer({ ...net.init({ seed: 1 }), loss: net.loss, optimizer, dtype, seed: 1 });
}

await answer({
  /** `hasBfloat16` says whether there are kernels that use instructions for it. */
  describe: ({ backend }: Pick<TrainingTask, 'backend'>) => {
    configure({ backend });
    return { version: `demitensor on ${runtimeInfo().backend}`, hasBfloat16: runtimeInfo().features.includes('bf16') };
  },
  /** Takes two steps. The file of weights has what the seed gives here. */
  async prepare(task: TrainingTask) {
    configure({ threads: task.threads });
    const batch: NetBatch = Object.fromEntries((await load(task.batch)).tensors as Map<string, Tensor>);
    const trainer = trainerFor(task, batch);
    step = () => trainer.step(batch).loss;
    const start = performance.now();
    const first = step();
    return { firstMs: performance.now() - start, losses: [first, step()] };
  },
  /** The mean of the steps that start within `ms`, and the most memory so far. */
  time(ms: number) {
    const start = performance.now();
    let steps = 0;
    for (; performance.now() < start + ms; steps++) step();
    return { ms: (performance.now() - start) / steps, peakBytes: 1024 * process.resourceUsage().maxRSS };
  },
});
