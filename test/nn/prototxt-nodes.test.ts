/** What each node computes, on numbers small enough to work out by hand. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { arange, ones, tensor, valueAndGrad, type Tensor } from '../../src/index.js';
import { Context, parseNet } from '../../src/nn/index.js';

const wiring = (bottoms: string, top: string) => `top: "${top}" bottom: ${JSON.stringify(bottoms.split(' '))}`;
const node = (name: string, type: string, bottoms: string, rest = '') =>
  `node { name: "${name}" type: "${type}" ${wiring(bottoms, name)} ${rest} }`;
const source = (type: string, rest: string) => `node { name: "in" type: "${type}" top: "data" top: "label" ${rest} }`;
const SOURCE = source('LMDBData', 'data_param { batch_size: 1 }');
const inCaffe = (text: string) => text.replaceAll('node {', 'layer {');

interface Given {
  label?: Tensor;
  params?: Record<string, unknown>;
  training?: boolean;
  dtype?: 'float32' | 'bfloat16';
}

function prepare(text: string, data: Tensor, { label = tensor([0]), params = {}, training = true, dtype }: Given = {}) {
  const net = parseNet(text, {
    sampleShape: data.shape.slice(1),
    labelShape: label.shape.slice(1),
    batchSize: data.shape[0],
    dtype,
  });
  const variables = net.init({ seed: 1, data });
  for (const [name, values] of Object.entries(params))
    variables.params.set(name, tensor(values as number[]).reshape(variables.params.get(name)!.shape));
  const contextWith = (own = variables.params) => new Context({ ...variables, params: own, training, seed: 5 });
  const batch = { data, label };
  return {
    net,
    batch,
    variables,
    contextWith,
    tops: (context = contextWith()) => net.apply(batch, context),
    gradients: () => valueAndGrad((own: Map<string, Tensor>) => net.loss(batch, contextWith(own)))(variables.params)[1],
  };
}

const flat = (values?: Tensor) => Array.from(values!.toFloat64Array());
const output = (text: string, data: Tensor, given?: Given) =>
  flat([...prepare(text, data, given).tops().values()].at(-1));
/** One image whose values count from 1. */
const counting = (...shape: number[]) =>
  tensor(new Float32Array(shape.reduce((size, each) => size * each)).map((_, at) => at + 1)).reshape([1, ...shape]);

function assertNear(actual: number[], expected: number[], tolerance = 1e-5) {
  assert.equal(actual.length, expected.length);
  assert.ok(
    actual.every((value, at) => Math.abs(value - expected[at]) <= tolerance),
    `${actual} is not ${expected}`,
  );
}

describe('nodes with weights', () => {
  it('Convolution has a bias, groups, a stride, padding and a fused ReLU', () => {
    const settings = 'num_output: 2 group: 2 kernel_h: 1 kernel_w: 2 stride: 2 pad_w: 1 fusedReLU: true';
    const text = SOURCE + node('c', 'Convolution', 'data', `convolution_param { ${settings} }`);
    // The rows that it meets are 0 1 2 0 and 0 5 6 0.
    const params = { 'c.weight': [1, 10, 1, -1], 'c.bias': [100, 1] };
    assert.deepEqual(output(text, counting(2, 2, 2), { params }), [110, 102, 0, 7]);
  });

  it('FullyConnected and Flatten take an image channel by channel', () => {
    const dense = node('f', 'FullyConnected', 'data', 'fc_param { num_output: 1 }');
    const params = { 'f.weight': [1000, 100, 10, 1], 'f.bias': [0.5] };
    assert.deepEqual(output(SOURCE + dense, counting(2, 1, 2), { params }), [1234.5]);
    assert.deepEqual(output(SOURCE + node('f', 'Flatten', 'data'), counting(2, 1, 2)), [1, 2, 3, 4]);
  });

  // Their mean is 4, and their variance 4.
  const pixels = tensor([[[[6, 2, 2, 6]]]]);

  it('FusedBatchNorm normalises, adds, rectifies and subsamples, in that order', () => {
    const norm = (bottoms: string, settings: string) =>
      output(SOURCE + node('n', 'FusedBatchNorm', bottoms, `fused_bnorm_param { ${settings} }`), pixels, {
        params: { 'n.weight': [5], 'n.bias': [2] },
      });
    assertNear(norm('data', 'relu: false pad: 3'), [7, -3, -3, 7]);
    assertNear(norm('data data', 'eltwise: true stride: 2'), [13, 0]);
  });

  it('FusedConvBN is the two in one, and pads by its stored border', () => {
    const settings = 'num_output: 1 kernel_size: 3 ipad: 1 bn_stride: 2 relu_fwd: false';
    const text = SOURCE + node('n', 'FusedConvBN', 'data', `fused_conv_bn_param { ${settings} }`);
    const params = { 'n.weight': [0, 0, 0, 0, -1, 0, 0, 0, 0], 'n.bn.bias': [0.5] };
    assertNear(output(text, pixels, { params }), [-0.5, 1.5]);
  });

  it('running statistics are decayed means, which the test phase uses', () => {
    const text = inCaffe(SOURCE + node('n', 'BatchNorm', 'data', 'batch_norm_param { moving_average_fraction: 0.5 }'));
    const { net, batch, contextWith } = prepare(text, pixels);
    const context = contextWith();
    for (const data of [pixels, pixels.add(3)]) net.apply({ ...batch, data }, context);
    const [mean, variance] = [(0.5 * 4 + 7) / 1.5, 16 / 3];
    const tops = net.apply(batch, new Context({ params: {}, state: context.newState }));
    assertNear(
      flat(tops.get('n')),
      flat(pixels).map((value) => (value - mean) / Math.sqrt(variance + 1e-5)),
    );
  });

  it('Scale multiplies and shifts each channel', () => {
    const text = SOURCE + node('s', 'Scale', 'data', 'scale_param { bias_term: true }');
    const params = { 's.weight': [2, 10], 's.bias': [0, 1] };
    assert.deepEqual(output(text, counting(2, 1, 2), { params }), [2, 4, 31, 41]);
  });

  it('fillers have the spread that their names promise', () => {
    const cases: [string, mean: number, variance: number][] = [
      ['type: "XAVIER"', 0, 1 / 200],
      ['type: "xavier" variance_norm: AVERAGE', 0, 1 / 125],
      ['type: "msra" variance_norm: FAN_OUT', 0, 2 / 50],
      ['type: "Gaussian" std: 3', 0, 9],
      ['type: "RANDOM01"', 0.5, 1 / 12],
      ['value: 2', 2, 0],
    ];
    for (const [filler, mean, variance] of cases) {
      const dense = node('f', 'FullyConnected', 'data', `fc_param { num_output: 50 weight_filler { ${filler} } }`);
      const values = flat(
        parseNet(SOURCE + dense, { sampleShape: [200] })
          .init({ seed: 1 })
          .params.get('f.weight'),
      );
      const meanOf = (term: (value: number) => number) => values.reduce((sum, x) => sum + term(x), 0) / values.length;
      assertNear([meanOf((x) => x)], [mean], 0.05 * Math.sqrt(variance));
      assertNear([meanOf((x) => (x - mean) ** 2)], [variance], 0.07 * variance);
    }
  });
});

describe('nodes without weights', () => {
  it("Pooling rounds its size down in GxM's dialect and up in Caffe's", () => {
    const pooling = (settings: string) => SOURCE + node('p', 'Pooling', 'data', `pooling_param { ${settings} }`);
    const image = counting(1, 3, 3);
    assert.deepEqual(output(pooling('kernel_size: 2 stride: 2'), image), [5]);
    assert.deepEqual(output(inCaffe(pooling('kernel_size: 2 stride: 2')), image), [5, 6, 8, 9]);
    assert.deepEqual(output(inCaffe(pooling('pool: AVE kernel_size: 2 stride: 2')), image), [3, 4.5, 7.5, 9]);
    assert.deepEqual(output(pooling('pool: AVE global_pooling: true'), image), [5]);
  });

  it('activations, Eltwise and Concat', () => {
    const leaky = node('r', 'ReLU', 'data', 'relu_param { negative_slope: 0.5 }');
    const cases: [type: string, bottoms: string, settings: string, number[]][] = [
      ['ReLU', 'data', '', [0, 1]],
      ['TanH', 'r', '', [Math.tanh(-1), Math.tanh(1)]],
      ['Sigmoid', 'r', '', [1 / (1 + Math.E), Math.E / (1 + Math.E)]],
      ['Softmax', 'r', '', [1 / (1 + Math.E ** 2), 1 / (1 + Math.E ** -2)]],
      ['Eltwise', 'data r r', '', [-4, 3]],
      ['Eltwise', 'data r', 'eltwise_param { coeff: [1, -3] }', [1, -2]],
      ['Eltwise', 'data r', 'eltwise_param { op: ELPROD }', [2, 1]],
      ['Eltwise', 'data r', 'eltwise_param { operation: MAX }', [-1, 1]],
      ['Concat', 'data r', '', [-2, 1, -1, 1]],
      ['Concat', 'data r', 'concat_param { axis: 3 }', [-2, -1, 1, 1]],
    ];
    for (const [type, bottoms, settings, expected] of cases)
      assertNear(output(SOURCE + leaky + node('y', type, bottoms, settings), tensor([[[[-2]], [[1]]]])), expected);
  });

  it('Dropout drops its share and scales the rest, in training only', () => {
    const text = SOURCE + node('d', 'Dropout', 'data', 'dropout_param { dropout_ratio: 0.75 }');
    const values = output(text, ones([1, 4000]));
    assert.deepEqual(new Set(values), new Set([0, 4]));
    assertNear([values.filter(Boolean).length], [1000], 120);
    assert.deepEqual(output(text, ones([1, 2]), { training: false }), [1, 1]);
  });

  it('losses add up by their weights, and Accuracy counts the top k', () => {
    const scores = tensor(
      [
        [1, 2, 5],
        [4, 3, 1],
        [1, 1, 1],
      ].map((row) => row.map(Math.log)),
    );
    const text =
      SOURCE +
      node('loss', 'SoftmaxWithLoss', 'data label', 'loss_weight: 2 loss_param { ignore_label: 9 }') +
      node('r', 'ReLU', 'data', 'loss_weight: 0.5') +
      node('top2', 'Accuracy', 'data label', 'accuracy_param { top_k: 2 ignore_label: 9 }');
    const { net, batch, contextWith } = prepare(text, scores, { label: tensor([2, 1, 9]) });
    const { loss, accuracy, outputs } = net.evaluate(batch, contextWith());
    const entropy = -Math.log((5 / 8) * (3 / 8)) / 2;
    assert.deepEqual([...outputs.keys()], ['loss', 'top2']);
    assertNear([loss, accuracy, ...outputs.values()].flatMap(flat), [2 * entropy + Math.log(120) / 2, 0.5, entropy, 1]);

    const squares = SOURCE + node('loss', 'EuclideanLoss', 'data label');
    assert.deepEqual(
      output(
        squares,
        tensor([
          [1, 2],
          [3, 4],
        ]),
        { label: ones([2, 2]) },
      ),
      [(0 + 1 + 4 + 9) / 4],
    );
  });
});

describe('data nodes', () => {
  const caffe = (settings: string) =>
    inCaffe(source('Data', `data_param { batch_size: 1 } transform_param { ${settings} }`));
  const gxm = (type: string, settings: string) =>
    source(type, `data_param { batch_size: 1 image_xform_param { ${settings} } }`);
  const prepared = (text: string, data: Tensor, given?: Given) => prepare(text, data, given).tops().get('data')!;

  it('subtract means and then scale, but JitterData divides', () => {
    const [pixel, settings] = [counting(3, 1, 1).to('uint8'), 'mean_values: [0, 4, 1] scale_values: 4'];
    assert.deepEqual(flat(prepared(caffe('mean_value: 2 scale: 4'), pixel)), [-4, 0, 4]);
    assert.deepEqual(flat(prepared(gxm('LMDBData', settings), pixel)), [4, -8, 8]);
    assert.deepEqual(flat(prepared(gxm('JitterData', `${settings} channels: 4`), pixel)), [0.25, -0.5, 0.5, 0]);
    assert.deepEqual(
      flat(
        prepared(
          caffe('mean_file: "none"'),
          tensor([
            [1, 10],
            [3, 30],
          ]),
        ),
      ),
      [-1, -10, 1, 10],
    );
  });

  it('crop at random and mirror in training, and crop the middle in tests', () => {
    const [text, image] = [caffe('crop_size: 2 mirror: true'), counting(1, 2, 4)];
    assert.deepEqual(flat(prepared(text, image, { training: false })), [2, 3, 6, 7]);
    const crops = prepared(text, image.broadcastTo([100, 1, 2, 4])).toArray() as number[][];
    const expected = ['1,2,5,6', '2,3,6,7', '3,4,7,8', '2,1,6,5', '3,2,7,6', '4,3,8,7'];
    assert.deepEqual(new Set(crops.map(String)), new Set(expected));
  });

  it("DummyData fills its shape, and draws labels among the loss's classes", () => {
    const dummy = source(
      'DummyData',
      'dummy_data_param { shape { dim: [500, 50, 3, 1, 1] } data_filler { value: 2 } }',
    );
    const net = parseNet(dummy + node('flat', 'Flatten', 'data') + node('loss', 'SoftmaxWithLoss', 'flat label'));
    const tops = net.apply({}, new Context({ params: {}, training: true, seed: 1 }));
    assert.equal(net.samplesPerEpoch, 500);
    assert.deepEqual(flat(tops.get('data')), Array(150).fill(2));
    assert.deepEqual(new Set(flat(tops.get('label'))), new Set([0, 1, 2]));
  });
});

describe('wiring', () => {
  const dense = (name: string, bottom: string, rest = '', settings = '') =>
    node(name, 'FullyConnected', bottom, `${rest} fc_param { num_output: 1 bias_term: false ${settings} }`);
  const slopes = (text: string, params: Given['params']) =>
    Object.fromEntries(
      Array.from(prepare(SOURCE + text, tensor([[2]]), { params }).gradients(), ([name, slope]) => [
        name,
        slope.item(),
      ]),
    );

  it('a Split, written or implied, sums bfloat16 gradients in float32 and rounds once', () => {
    const [bf16, loss] = ['data_type: BF16', 'loss_weight: 1'];
    const split = 'node { name: "split" type: "Split" bottom: "a" top: ["a0", "a1", "a2", "a3", "a4"] }';
    // Added one by one in bfloat16, from either end, some of the ones would be lost.
    const factors = [1, 1, 256, 1, 1];
    const params = Object.fromEntries([['a.weight', [1]], ...factors.map((factor, at) => [`b${at}.weight`, [factor]])]);
    const consumers = (bottomOf: (at: number) => string) =>
      factors.map((_, at) => dense(`b${at}`, bottomOf(at), loss, bf16)).join('');
    for (const rest of [consumers(() => 'a'), split + consumers((at) => `a${at}`)])
      assert.equal(slopes(dense('a', 'data', '', bf16) + rest, params)['a.weight'], 2 * 260);
  });

  it("propagate_down: false stops the input's gradient, and not the node's own", () => {
    const params = { 'a.weight': [3], 'b.weight': [5] };
    const chain = (flag: boolean) => dense('a', 'data') + dense('b', 'a', `loss_weight: 1 propagate_down: ${flag}`);
    assert.deepEqual(slopes(chain(true), params), { 'a.weight': 10, 'b.weight': 6 });
    assert.deepEqual(slopes(chain(false), params), { 'a.weight': 0, 'b.weight': 6 });
    const sum = node('sum', 'Eltwise', 'a b', 'loss_weight: 1 propagate_down: [false, true]');
    assert.deepEqual(slopes(dense('a', 'data') + dense('b', 'data') + sum, params), { 'a.weight': 0, 'b.weight': 2 });
  });

  it('parameters of one name are shared, and a node may work in place', () => {
    const shared = 'param { name: "w" }';
    const inPlace = `node { type: "ReLU" ${wiring('a', 'a')} }`;
    const text = dense('a', 'data', shared) + inPlace + dense('b', 'a', `${shared} loss_weight: 1`);
    assert.deepEqual(slopes(text, { w: [3] }), { w: 2 * 2 * 3 });
    assert.equal(Math.abs(slopes(text, { w: [-3] }).w as number), 0);
  });

  it('mode, include and exclude choose the nodes of each phase', () => {
    const rules = { a: 'mode: TRAIN', b: 'mode: TEST', c: 'include { phase: TRAIN }', d: 'exclude { phase: TRAIN }' };
    const text =
      SOURCE +
      Object.entries(rules)
        .map(([name, rule]) => node(name, 'ReLU', 'data', rule))
        .join('');
    const topsIn = (training: boolean) =>
      [
        ...prepare(text, ones([1, 1]), { training })
          .tops()
          .keys(),
      ].slice(2);
    assert.deepEqual(
      [topsIn(true), topsIn(false)],
      [
        ['a', 'c'],
        ['a', 'b', 'd'],
      ],
    );
  });

  it('a net whose loss is for training only still has an accuracy', () => {
    const text =
      SOURCE +
      node('loss', 'SoftmaxWithLoss', 'data label', 'include { phase: TRAIN }') +
      node('right', 'Accuracy', 'data label');
    const { net, batch, contextWith } = prepare(text, arange(4).reshape([2, 2]), {
      label: tensor([0, 1]),
      training: false,
    });
    const { loss, accuracy } = net.evaluate(batch, contextWith());
    assert.deepEqual([loss, accuracy!.item()], [undefined, 0.5]);
  });

  it("data_type is that of a node's top, unless the net is given a dtype", () => {
    const text = SOURCE + dense('a', 'data', '', 'data_type: BF16') + dense('b', 'a', '', 'data_type: FLOAT');
    const results = (dtype?: Given['dtype']) => {
      const tops = prepare(text, tensor([[257]]), { params: { 'a.weight': [1], 'b.weight': [129] }, dtype }).tops();
      return ['a', 'b'].map((name) => `${tops.get(name)!.dtype} ${tops.get(name)!.item()}`);
    };
    assert.deepEqual(results(), ['bfloat16 256', `float32 ${256 * 129}`]);
    assert.deepEqual(results('float32'), ['float32 257', `float32 ${257 * 129}`]);
  });
});

it("divides SoftmaxWithLoss as each of Caffe's normalisations does", () => {
  // Two images of three pixels, of which five count. Equal scores for two classes cost ln 2 each.
  const batch = {
    data: tensor(new Float32Array(12), { shape: [2, 2, 1, 3] }),
    label: tensor([
      [0, 1, 9],
      [1, 1, 0],
    ]),
  };
  for (const [setting, divisor] of Object.entries({
    '': 5,
    'normalization: FULL': 6,
    'normalization: BATCH_SIZE': 2,
    'normalization: NONE': 1,
    'normalize: false': 2,
    'normalize: false normalization: VALID': 5,
  })) {
    const net = parseNet(
      `layer { type: "Data" top: "data" top: "label" data_param { batch_size: 2 } }
      layer { name: "loss" type: "SoftmaxWithLoss" bottom: "data" bottom: "label" loss_param { ignore_label: 9 ${setting} } }`,
      { sampleShape: [2, 1, 3], labelShape: [3] },
    );
    const loss = Number(net.loss(batch, new Context({ params: {} })).item());
    assert.ok(Math.abs(loss - (5 * Math.LN2) / divisor) < 1e-6, `${setting}: ${loss}`);
  }
});
