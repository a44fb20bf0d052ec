/** The arguments and help of `train`. */
import { InvalidArgumentError, type Command } from 'commander';
import { collectGlob, dtypeAmong, parseCount, parseSeed, parseShape, parseTarget } from '../arguments.js';
import { JSON_HELP, refuseFlags } from '../help.js';
import type { TrainFlags } from './train.js';

const HELP = `
A data file is in any format that demitensor reads. It holds "data", of shape
[rows, channels, height, width] or [rows, features], and "label"; in a table,
the labels are a column of that name. No path in NET or SOLVER is opened.

Examples:
  demitensor train lenet.prototxt solver.prototxt --train train.npz --test test.npz
  demitensor train net.prototxt solver.prototxt --train train.npz --dtype bf16 --out run
  demitensor train net.prototxt solver.prototxt --train train.npz --dtype bf16 --out run --resume
  demitensor train net.prototxt solver.prototxt --train digits.csv --label 65
  mpiexec -n 2 demitensor train net.prototxt solver.prototxt --train train.npz --mpi`;

function parseSampleShape(text: string): number[] {
  const shape = parseShape(text);
  if (shape.length > 0 && shape.every((size) => size > 0)) return shape;
  throw new InvalidArgumentError('Use sizes from 1 up, such as 3x32x32.');
}

async function train(net: string, solver: string | undefined, flags: TrainFlags, command: Command): Promise<void> {
  if (flags.train === '-' && flags.test === '-') command.error('only one input can be standard input');
  if (flags.mpi && [flags.train, flags.test].includes('-'))
    command.error('with --mpi each process reads the data, so it cannot be standard input');
  if (!flags.mpi) refuseFlags(command, ['gradientDtype'], 'without --mpi');
  await (await import('./train.js')).trainCommand(net, solver ?? net, flags, command);
}

export function defineTrain(command: Command): void {
  command
    .summary("train a network from Caffe's or GxM's prototxt")
    .description("Train a network in mixed precision, from a net and a solver in Caffe's or GxM's prototxt.")
    .argument('<NET>', 'the layers or nodes, or a solver that holds them')
    .argument('[SOLVER]', 'the rate, its schedule and when to stop')
    .option('--train <FILE>', 'the data to train on; a net with DummyData needs none')
    .option('--test <FILE>', 'the data to measure loss and accuracy on')
    .option('--weights <FILE>', 'start from its tensors, such as those of an earlier model.safetensors')
    .option('--max-iter <N>', "stop at this step, and not the solver's; the schedule stays", parseSeed)
    .option('--batch-size <N>', "the rows that each process takes at once, in place of the net's", parseCount)
    .option('--seed <N>', "for weights, order and dropout; the solver's, or else 0", parseSeed)
    .option('--out <DIR>', 'the folder for checkpoint.safetensors and model.safetensors')
    .option('--checkpoint-every <N>', "steps between checkpoints, in place of the solver's", parseCount)
    .option('--resume', 'go on from the checkpoint in DIR, if there is one')
    .option('--force', 'start again, and replace the files in DIR')
    .option('--json', JSON_HELP)
    .optionsGroup('Reading:')
    .option('--field <NAME>', "the samples' tensor or key, or how their columns' names start")
    .option('--label <NAME>', "the labels' tensor, key or column, or that column's number")
    .option('--sample-shape <SHAPE>', 'of flat rows that are images: 3x32x32, or 32x32x3', parseSampleShape)
    .option('--header', 'a table has a row of column names')
    .option('--no-header', 'it has none')
    .optionsGroup('Precision:')
    .option(
      '--dtype <DTYPE>',
      "float32, bfloat16 or float16, in place of the files' data_type",
      dtypeAmong(['float32', 'bfloat16', 'float16']),
    )
    .option('--no-master-weights', 'keep the weights in DTYPE too, rounded stochastically')
    .option('--no-loss-scale', 'do not scale the loss in float16')
    .option('--fake-quantize <FORMAT>', 'train for weights in this scheme or dtype, such as int4', parseTarget)
    .option('--keep <GLOB>', 'leave weights whose names match out of --fake-quantize; may be repeated', collectGlob)
    .optionsGroup('Several processes:')
    .option('--mpi', 'share each step among the processes that mpiexec started')
    .option(
      '--gradient-dtype <DTYPE>',
      'float32 (default) or bfloat16, for gradients on their way',
      dtypeAmong(['float32', 'bfloat16']),
    )
    .addHelpText('after', HELP)
    .action(train);
}
