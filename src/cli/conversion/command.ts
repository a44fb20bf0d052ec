/** The arguments and help of `convert`. */
import { Option, type Command } from 'commander';
import { BIT_ORDERS } from '../../formats/layouts.js';
import { OVERFLOWS, ROUNDINGS } from '../../formats/rounding.js';
import { SCALE_DTYPES } from '../../formats/schemes.js';
import {
  collectGlob,
  collectType,
  parseBits,
  parseBlockSize,
  parseCount,
  parseDtype,
  parseScale,
  parseSeed,
  parseSize,
  parseTargetOrMixture,
} from '../arguments.js';
import { addHubFlags, addReaderFlags, addWriterFlags, MODEL_INPUT_HELP } from '../format-flags.js';
import { GLOBS, JSON_HELP } from '../help.js';
import type { ConvertFlags } from './convert.js';

const HELP = `
DTYPE, in any case, is a floating dtype:
  float64 (f64)  float32 (f32)  float16 (f16)  bfloat16 (bf16)
  float8_e4m3fn (e4m3)  float8_e4m3fnuz  float8_e5m2 (e5m2)  float8_e5m2fnuz
  float6_e2m3fn  float6_e3m2fn  float4_e2m1fn (f4)  float8_e8m0fnu
or a scheme, which quantises along the last axis of each matrix:
  q8_0  q6_k  q5_k  q5_1  q5_0  q4_k  q4_1  q4_0  iq4_nl  iq4_xs  q3_k  q2_k
    (the ones that GGUF can hold)
  int8  uint8  int4  uint4  binary  nvfp4
  mxfp8  mxfp8_e5m2  mxfp6  mxfp6_e3m2  mxfp4
  e4m3, e5m2 and their fnuz forms, with --scale or --block-size

To a floating dtype, values are cast as they are. Without --overflow, a finite
value that would become Inf or NaN fails the command, and nothing is written.

A model's folder or name on the hub becomes a GGUF file that llama.cpp runs, in
16 bits without --to, and a GGUF model stays runnable. For both, GGUF's schemes
stand for llama.cpp's mixtures, as do these:
  q5_k_m  q5_k_s  q4_k_m  q4_k_s  q3_k_l  q3_k_m  q3_k_s

To a folder, a model goes with its config and tokenizer, for transformers and
vLLM: in f32, f16 or bf16, or with its Linear layers in e4m3, int8 or int4.
${GLOBS}

Examples:
  demitensor convert model.safetensors model-bf16.safetensors --to bf16
  demitensor convert HuggingFaceTB/SmolLM2-135M-Instruct model.gguf --to q4_k_m
  demitensor convert model-f16.gguf small.gguf --size 92M --calibrate text.txt
  demitensor convert model-f16.gguf small.gguf --to q4_0 --type 'output.*=q8_0'
  demitensor convert HuggingFaceTB/SmolLM2-135M-Instruct int4/ --to int4
  demitensor convert model/ fp8.safetensors --to e4m3 --scale row --keep '*embed*'
  demitensor convert in.safetensors out.safetensors --to int4 --block-size 32
  demitensor convert in.safetensors out.safetensors --to f16 --overflow saturate
  demitensor convert documents.jsonl vectors.npz --field embedding --to f16
  demitensor convert embeddings.jsonl feed.jsonl --vespa-field embedding \\
    --vespa-type 'tensor<bfloat16>(x[384])' --vespa-id id:shop:product::
  demitensor convert vectors.parquet items.pgvector --to f16
  zcat vectors.csv.gz | demitensor convert - - --out-format jsonl`;

export function defineConvert(command: Command): void {
  command
    .summary('write a copy in another dtype or scheme, and report what was lost')
    .description(
      'Convert the floating tensors of a model, copy the rest, and report what was lost. Quantised tensors are widened or quantised anew.',
    )
    .argument('<IN>', MODEL_INPUT_HELP)
    .argument('<OUT>', 'the file to write, a folder that ends in /, or - for standard output')
    .option(
      '--to <DTYPE>',
      'the floating dtype, scheme or mixture; without it, tensors are copied',
      parseTargetOrMixture,
    )
    .option('--pure', "give a GGUF model's matrices the one type, in place of a mixture")
    .option(
      '--type <GLOB=DTYPE>',
      'another type for tensors that match; may be repeated, and the last wins',
      collectType,
    )
    .option('--size <BYTES>', 'choose the types that lose least in a file of at most this size, such as 92M', parseSize)
    .option('--bits <N>', 'the same for a mean of so many bits a value', parseBits)
    .option('--calibrate [TEXT]', 'run the model on this file, or on its own samples, and round to keep its outputs')
    .option('--no-calibrate', 'with --size or --bits, go by the error in the weights')
    .option('--calibration-tokens <N>', 'the most to take from TEXT, or to sample; 16384 by default', parseCount)
    .option('--save-imatrix <FILE>', "write calibration's importance matrix, for llama.cpp")
    .option('--imatrix <FILE>', "weigh errors by an importance matrix of llama.cpp's")
    .option('--adapter <ADAPTER>', "add this LoRA adapter into the model's weights first")
    .option('--tensor <GLOB>', 'write only the tensors whose names match; may be repeated', collectGlob)
    .option('--keep <GLOB>', 'leave tensors whose names match as they are; may be repeated', collectGlob)
    .addOption(new Option('--rounding <MODE>', 'nearest-even by default').choices(ROUNDINGS))
    .addOption(
      new Option('--overflow <MODE>', 'for values out of range: allow Inf or NaN, clamp, or fail').choices(OVERFLOWS),
    )
    .option('--seed <N>', 'the seed that stochastic rounding needs', parseSeed)
    .option('--scale <KIND>', 'a scale for each row (default), tensor or block, or this number', parseScale)
    .option(
      '--block-size <N>',
      'the values that share a scale, or a tile such as 128x128; 32 with --scale block',
      parseBlockSize,
    )
    .option('--scale-dtype <DTYPE>', `what scales are kept in: ${SCALE_DTYPES.join(', ')}`, parseDtype)
    .option('--zero-point', 'fit integers to the range, not around zero; default for uint8 and uint4')
    .option('--no-zero-point', 'the opposite')
    .addOption(new Option('--scale-rule <RULE>', 'how MX scales round; floor by default').choices(['floor', 'ceil']))
    .addOption(new Option('--bit-order <ORDER>', 'for binary; little by default').choices(BIT_ORDERS))
    .option('--split-size <SIZE>', 'split GGUF or safetensors into files of about this size, such as 2G', parseSize)
    .option('--drop-ids', "leave out the rows' ids, as a format with no room for them needs")
    .option('--drop-columns', "leave out the rows' other columns, such as their text")
    .option('--drop-metadata', "leave out the file's metadata, such as what JSON has beside its rows")
    .option('--force', 'replace OUT if it exists')
    .option('--json', JSON_HELP)
    .addHelpText('after', HELP)
    .action(async (input: string, output: string, flags: ConvertFlags) =>
      (await import('./convert.js')).convert(input, output, flags, command),
    );
  addReaderFlags(command);
  addHubFlags(command);
  addWriterFlags(command);
}
