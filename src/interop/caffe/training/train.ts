import type { Source } from '../../../io/bytes/source.js';
import type { TrainOptions, TrainReport } from './options.js';

/**
 * Trains a network from the files of a net and a solver, in Caffe's or GxM's prototxt. A solver that holds its net is given as
 * both. If `signal` stops it, it saves a checkpoint in any `out` before it rejects.
 * @example
 * ```ts
 * const net = new Blob([`
 *   layer { name: "in" type: "Data" top: "data" top: "label" data_param { batch_size: 2 } }
 *   layer { name: "out" type: "InnerProduct" bottom: "data" top: "out" inner_product_param { num_output: 2 } }
 *   layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" }`]);
 * const samples = new File(['label,x,y\n0,-1,0\n1,1,0\n'], 'samples.csv');
 * const { accuracy } = await train(net, new Blob(['base_lr: 0.1']), { train: samples, steps: 5, out: 'run' });
 * accuracy; // => 1
 * ```
 */
export async function train(net: Source, solver: Source, options?: TrainOptions): Promise<TrainReport> {
  // A program with a loop of its own never loads the readers of files.
  return (await import('./run.js')).trainNet(net, solver, options);
}
