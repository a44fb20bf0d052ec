/** What holds back the rows that miss their targets, by their names, and what has been measured and did not get them there. */

const LIMITS: readonly [rows: RegExp, limit: string][] = [
  [
    /^wasm .*2 threads|^Chromium .*matmul.*2 threads/,
    "One thread still copies the operands and takes the result's new pages.",
  ],
  [
    /^\w+ matmul 10\d\dx/,
    "Arithmetic: into an out, it runs at nine tenths of the multiply-add peak. A new result adds a collection of V8's whole heap " +
      'for every few calls. Other depths and widths of block, and prefetching further off, change under 2%.',
  ],
  [
    /^\w+ (matmul|linear) 1x|^search 1 in|^load |float8_e5m2 to/,
    'The speed of memory and of new pages. For one row, two or eight streams and other distances of prefetch are no faster.',
  ],
  [/matmul 2048x16x/, 'Writing the result, which already goes from the registers to the output.'],
  [/^16M .*allocating/, "The system zeroes a new result's pages."],
  [
    /1000 adds/,
    "Allocating each result's buffer, and asking for its address. Results that share a buffer are 1.3x as fast, but " +
      'transferring one would then empty the others.',
  ],
  [
    /small steps/,
    'A call spends about 6 µs in JavaScript on its arguments and its result, with cold caches. Not checking the captured ' +
      'buffers would save 1% of the call.',
  ],
  [
    /^Chromium embed 1 x 13 .*float32/,
    'Reading the weights. A banded GEMV and narrower panels are no faster, and the ratio depends much on the CPU.',
  ],
  [
    /^embed (1 x 13|one query).* int8(, from text)?$/,
    'We also tokenize, and hand the call to another thread and back, which take a sixth to a quarter of the time. Without ' +
      'VNNI the products fill the vector units: seven other tiles are no faster, and inputs of 7 bits gain only a tenth.',
  ],
  [
    /^embed \d+ passages/,
    'The products, which are 60% to 85% of the time. In int8 each 32 inputs have a scale of their own, which keeps the cosine ' +
      'over 0.99. Batches of 512 or 4,096 tokens, other tiles and weights stored transposed are no faster.',
  ],
  [
    /int8, a whole process/,
    'We quantise a float32 file of 90 MB, and the peer reads one of 23 MB that is int8 already.',
  ],
  [
    /a token at position/,
    'Both sides read every weight from memory for each token. Other sizes of chunk and distances of prefetch are within the noise.',
  ],
  [
    /a process for/,
    'Node and the library take 60 MB before a model loads, and the JavaScript heap, with the tokenizer, 70 MB more. A young ' +
      'generation of 2 MB would save 15 MB, and only a flag of Node sets that.',
  ],
  [/^Vespa/, 'Allocating each result in JavaScript.'],
  [
    /^rq\d search/,
    'We score every row in full. One query is bound by memory, and for 100 three quarters of the time is byte products at the ' +
      "CPU's peak. A shortlist of 200 from rq1 ahead of rq4 makes one query 1.35x as fast, slows 100, and lowers their recall to 0.55.",
  ],
  [
    /^shrink/,
    'On models this small, half of our time is starting Node, parsing the vocabulary and syncing the file. KL has a standard ' +
      'error of 3% on these texts: for q3_k_m, a wider search and weighing values by their squares move it by that much, both ways.',
  ],
  [
    /^train (MLP|LeNet)/,
    "Products in float32, which are four fifths of the MLP's step. Other blocks and prefetches change nothing, and shallower " +
      "blocks for a weight's gradient gain 4% of that product.",
  ],
  [
    /^finetune/,
    "Without BF16, over two fifths of the step is the backward pass's products in float32, at four fifths of the peak. In int8 " +
      'they would be 1.3x as fast, but the weights and the gradients would both be rounded again.',
  ],
];

export const limitOf = (name: string): string | undefined => LIMITS.find(([rows]) => rows.test(name))?.[1];
