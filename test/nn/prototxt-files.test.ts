/** Reading nets: the makers' own files, the text format, errors, warnings and limits. Nothing here is computed. */
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { RESNET_50 } from '../../peers/support/nets.js';
import { product } from '../../src/core/numbers.js';
import { parseNet, parseSolver, type Net } from '../../src/nn/index.js';
import { trace } from '../../src/runtime/trace.js';

const VECTORS = new URL('../../../shared/vectors/prototxt/', import.meta.url);

/** Traced, so that nothing is filled. */
function parameterShapes(net: Net) {
  let shapes: (readonly number[])[] = [];
  trace([], () => {
    shapes = Array.from(net.init({ seed: 1 }).params.values(), ({ shape }) => shape);
    return [];
  });
  return shapes;
}

const total = (shapes: (readonly number[])[]) => shapes.reduce((sum, shape) => sum + product(shape), 0);
const topShapes = (net: Net) =>
  [...net.shapes.train.values()].filter(({ length }) => length > 1).map((shape) => shape.slice(1));

describe(
  "Caffe's and GxM's own files",
  { skip: !existsSync(VECTORS) && '../shared/vectors/prototxt is absent' },
  () => {
    const textOf = (name: string) => readFileSync(new URL(`${name}.prototxt`, VECTORS), 'utf8');
    const LENET = { conv1: [64, 20, 24, 24], pool2: [64, 50, 4, 4], ip2: [64, 10] };
    const resNet = (batch: number) => ({
      conv1_pool: [batch, 64, 56, 56],
      pool5: [batch, 2048, 1, 1],
      fc1000: [batch, 1000],
    });
    /**
     * Parameters, and the values in all tops for one sample, counted by PyTorch 2 on modules of the files' sizes.
     * The ResNet-50 of three channels also has torchvision's 25,557,032 parameters, less the last layer's 1,000 biases.
     */
    const NETS: Record<string, [solver: string, parameters: number, values: number, Record<string, number[]>]> = {
      'caffe/mnist/lenet': ['lenet_solver', 431_080, 19_704, LENET],
      'caffe/mnist/lenet_train_test': ['lenet_solver', 431_080, 19_694, LENET],
      'caffe/cifar10/cifar10_quick': ['cifar10_quick_solver', 145_578, 59_476, { pool1: [1, 32, 16, 16] }],
      'caffe/cifar10/cifar10_quick_train_test': ['cifar10_quick_solver', 145_578, 59_466, { pool3: [100, 64, 4, 4] }],
      'gxm/mnist/lenet_train_val': ['lenet_solver', 431_080, 20_194, LENET],
      'gxm/cifar10/train_val': ['solver', 116_906, 73_130, { pool1: [100, 32, 15, 15], pool3: [100, 64, 3, 3] }],
      'gxm/resnet/1_resnet50_dummy_56_f32': ['solver', 25_556_032, 20_474_856, resNet(56)],
      'gxm/resnet/1_resnet50_dummy_56_bf16': ['solver_bf16', 25_559_168, 20_525_032, resNet(56)],
      'gxm/resnet/1_resnet50_dummy_56_fcbn_bf16': ['solver_bf16', 25_556_032, 10_690_536, resNet(56)],
      'gxm/resnet/mn_resnet50_image_56_bf16': ['solver_896_bf16', 25_559_168, 20_525_032, resNet(54)],
      'gxm/googlenet/v3/dummy_train_val_56': [
        '../../resnet/solver',
        38_526_552,
        24_182_723,
        { '3C/concat': [64, 288, 35, 35], '4E/concat': [64, 768, 17, 17], '5B/concat': [64, 2048, 8, 8] },
      ],
    };
    const SAMPLES: Record<string, number[]> = {
      'caffe/mnist/lenet_train_test': [1, 28, 28],
      'caffe/cifar10/cifar10_quick_train_test': [3, 32, 32],
    };

    it('are all listed here', () => {
      const names = readdirSync(VECTORS, { recursive: true, encoding: 'utf8' }).filter((name) =>
        /(?<!solver.*)\.prototxt$/.test(name),
      );
      assert.deepEqual(
        names.sort(),
        Object.keys(NETS)
          .map((name) => `${name}.prototxt`)
          .sort(),
      );
    });

    for (const [name, [solver, parameters, values, shapes]] of Object.entries(NETS)) {
      it(`${name} has the right shapes, and its solver reads`, () => {
        const net = parseNet(textOf(name), { sampleShape: SAMPLES[name] });
        for (const [top, shape] of Object.entries(shapes)) assert.deepEqual(net.shapes.train.get(top), shape, top);
        assert.deepEqual([total(parameterShapes(net)), total(topShapes(net))], [parameters, values]);
        assert.ok(parseSolver(textOf(name.replace(/\w+$/, solver)), net).steps! > 0);
      });
    }

    it("the benchmark's ResNet-50 has the shapes of GxM's", () => {
      const [own, theirs] = [RESNET_50, textOf('gxm/resnet/1_resnet50_dummy_56_bf16')].map((text) => {
        const net = parseNet(text);
        return [topShapes(net), parameterShapes(net)];
      });
      assert.deepEqual(own, theirs);
    });
  },
);

const INPUT = 'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [2, 3, 4, 4] } } }';
const layer = (type: string, rest = '') => `layer { name: "n" type: "${type}" bottom: "x" top: "y" ${rest} }`;
const read = (...lines: string[]) => parseNet(lines.join('\n'), { file: 'net' });

describe('the text format', () => {
  it('takes what protobuf does, any line ends and any letter case', () => {
    const text = [
      '\ufeffname: \'a\' "\\x62\\143#" # "not a string',
      'input: "x"; input_dim: 2, input_dim: [3, 4, 0x4]',
      "layer: < Type: 'pooling' bottom: 'x' top: 'y' pooling_param: { pool: ave kernel_size: 2 } >",
    ];
    for (const end of ['\n', '\r\n', '\r']) {
      const { name, shapes, warnings } = read([...text, 'force_backward: t'].join(end));
      assert.deepEqual([name, shapes.train.get('y')], ['abc#', [2, 3, 3, 3]]);
      assert.deepEqual(warnings, ['net: line 4: force_backward is ignored']);
    }
  });

  it('refuses a field that could change the result, and leaves out a node of another stage or level', () => {
    const filler = 'inner_product_param { num_output: 1 transpose: true }';
    assert.throws(() => read(INPUT, layer('InnerProduct', filler)), /inner_product_param.transpose is unknown/);
    const has = (rule: string) => read(INPUT, layer('ReLU', rule)).shapes.train.has('y');
    const rules = ['include { stage: "a" }', 'include { min_level: 1 }', 'exclude { not_stage: "a" }'];
    assert.deepEqual([...rules, 'exclude { stage: "a" }', 'include { max_level: 2 }'].map(has), [
      false,
      false,
      false,
      true,
      true,
    ]);
  });

  it('warns once of each kind of field that it ignores, at its first line', () => {
    const settings = 'relu_param {\nengine: MKL data_type: DFP16 }';
    assert.deepEqual(
      read(INPUT, layer('ReLU', settings), 'layer { type: "ReLU" bottom: "y" top: "z" relu_param { engine: MKL } }')
        .warnings,
      ['net: line 3: data_type: DFP16 is ignored', 'net: line 3: layer.relu_param.engine is ignored (2 times)'],
    );
    assert.match(
      read(INPUT, layer('InnerProduct', 'inner_product_param { num_output: 1 }')).warnings[0],
      /line 2: .*no weight_filler/,
    );
  });

  it('names the line of each fault', () => {
    const convolution = (settings: string) => layer('Convolution', `convolution_param { ${settings} }`);
    const cases: [string, RegExp][] = [
      ['layer {\ntype: "PReLU" }', /^net: line 3: unknown node type "PReLU"; use one of Accuracy, /],
      ['layer {\ntype: "\\033[2J" }', /line 3: unknown node type "\\u001b\[2J"/],
      [layer('Eltwise', '\nbottom: "z"'), /line 3: "n" reads "z", which no earlier node of the train phase/],
      [
        layer('ReLU', 'include { phase: TRAIN }') + '\nlayer { type: "ReLU" bottom: "y" top: "z" }',
        /line 3: "z" reads "y", .* test phase/,
      ],
      [`${layer('ReLU')}\n${layer('TanH')}`, /line 3: a second node is named "n"/],
      [
        'layer { name: "n" type: "ReLU" bottom: "x" top: "y" }\nlayer { type: "TanH" bottom: "x" top: "y" }',
        /line 3: "y" is the top of an earlier node/,
      ],
      [layer('SoftmaxWithLoss'), /line 2: a SoftmaxWithLoss node takes 2 of bottom, not 1/],
      [
        layer('Concat', 'bottom: ["x", "x"]\npropagate_down: [true, false]'),
        /line 3: give propagate_down once, or once for each/,
      ],
      [
        layer('Pooling', 'pooling_param {\npool: STOCHASTIC }'),
        /line 3: pool must be one of MAX, AVE, not "STOCHASTIC"/,
      ],
      [convolution('kernel_size: 1'), /line 2: layer.convolution_param.num_output is missing/],
      [convolution('num_output: 1\nnum_output: 2'), /line 3: num_output is given twice/],
      [convolution('\nnum_output: 1.5'), /line 3: num_output must be a whole number from 1 /],
      [
        convolution('num_output: 1 kernel_size: 5'),
        /line 2: "n": a window of height 5 does not fit images of height 4/,
      ],
      [
        convolution('num_output: 2 kernel_size: 1 group: 2'),
        /line 2: "n": .* multiple of 2 channels, not \[2, 3, 4, 4\]/,
      ],
      [layer('Dropout', 'dropout_param { dropout_ratio: 0,5 }'), /line 2: expected a field's name, not "5"/],
      [layer('ReLU', 'relu_param: 1'), /line 2: relu_param must be a block/],
      ['layer {\nname: "n"', /line 2: this \{ is never closed/],
      ['layer { name: "n }\n"', /line 2: a string has no closing quote/],
      ['layer { name: “n” }', /line 2: expected a value for name, not "“"/],
      ['node {}', /line 2: the net mixes/],
      ['layers {}', /line 2: the net mixes Caffe's layer with the older layers/],
      [layer('LRN', 'lrn_param {\nlocal_size: 4 }'), /line 3: local_size must be odd/],
      [layer('Slice', 'slice_param {\nslice_point: 1 }'), /line 3: 1 tops need 0 of slice_point/],
      [
        layer('Slice', 'top: "z" slice_param { slice_point: 99 }'),
        /line 2: "n": an axis of \d+ cannot be cut at \[99\]/,
      ],
      [INPUT.replace('"in"', '"second"'), /line 2: the train phase has a second data node/],
      ['n\0a\0m\0e\0', /^net: is binary or UTF-16/],
    ];
    for (const [text, message] of cases) assert.throws(() => read(INPUT, text), { name: 'DemitensorError', message });
    assert.throws(() => read('base_lr: 1'), /might it be a solver/);
    assert.throws(
      () => read('layer { type: "Data" top: "x" data_param { batch_size: 1 } }'),
      /line 1: .* give sampleShape/,
    );
  });

  it('has limits on length, depth and nodes', () => {
    const nested = (depth: number) => 'a {'.repeat(depth) + '}'.repeat(depth);
    assert.throws(() => read(INPUT, nested(32)), /line 2: a is unknown/);
    for (const text of [nested(33), ' '.repeat(2 ** 24), 'layer {}'.repeat(10_000)])
      assert.throws(() => read(INPUT, text), { code: 'TOO_LARGE' });
    const huge = layer('InnerProduct', 'inner_product_param { num_output: 2000000000 }');
    assert.throws(() => parseNet(INPUT + huge, { sampleShape: [2 ** 20] }).init({ seed: 1 }), {
      name: 'DemitensorError',
    });
  });
});
