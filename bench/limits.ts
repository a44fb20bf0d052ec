/** What holds back the rows that miss their targets, by their names, and what has been measured and did not get them there. */

const LIMITS: readonly [rows: RegExp, limit: string][] = [
  [
    /^wasm .*2 threads|^Chromium .*matmul.*2 threads/,
    "One thread still copies the operands and takes the result's new pages. Smaller boxes, copied while others are worked on, " +
      'lose a tenth, and helpers that spin 30 times as long gain nothing.',
  ],
  [
    /^\w+ matmul 10\d\dx/,
    'Arithmetic: into an out, each dtype runs at over nine tenths of its peak, as the peers do. Other tiles, blocks, unrolling and ' +
      'prefetches change under 3%. A new result adds a tenth to int8, or over half where V8 collects a middling heap whole every 64 MB. ' +
      'Prefetching the result or writing it past the cache gains nothing. Collecting the young generation sooner does, but takes a flag.',
  ],
  [
    /^\w+ (matmul|linear) 1x/,
    'The speed of memory. For one row, 2 to 12 streams and other distances and levels of prefetch are no faster.',
  ],
  [
    /float8_e5m2 to/,
    'Writing to memory. Stores through the cache take two fifths longer, and other chunks and distances of prefetch gain nothing.',
  ],
  [
    /^search 1 in/,
    'Memory, read at three fifths of its peak while rows are transposed. Prefetching 1 to 4 pages side by side, further ahead or ' +
      'into the nearest cache is within the noise. Leaving out either prefetch is slower.',
  ],
  [
    /^load /,
    'New pages, which a virtual machine gives at very uneven speeds: one process loads the same file in 35 to 900 ms, in either format. ' +
      'Fewer readers and longer reads change under a tenth. Asking for the pages beforehand is slower, and small pages 3x as slow.',
  ],
  [
    /matmul 2048x16x/,
    'Writing the result, which already goes from the registers to the output. Prefetching it, other tiles and shorter blocks gain ' +
      'nothing, and narrower blocks lose a third.',
  ],
  [
    /^16M .*allocating|gelu.*allocating/,
    "The system zeroes a new result's pages. Stores through the cache gain nothing, and asking for the pages beforehand loses a " +
      "third. Keeping freed pages gains 1.3x to 1.6x, but takes a setting of the whole process's allocator.",
  ],
  [
    /1000 adds/,
    "Allocating each result's buffer, and asking for its address. Results that share a buffer are 1.3x as fast, but " +
      'transferring one would then empty the others.',
  ],
  [
    /small steps/,
    'A call spends 2 to 6 µs in JavaScript on its arguments and its result, with cold caches, although it knows its last ' +
      'signature and addresses again. Not checking the captured buffers would save 1.5% of the call.',
  ],
  [
    /^AVX-VNNI/,
    "Plain AVX2 takes two multiplications for a dot product of 8-bit codes and one for 4-bit codes, and a block's scales take two " +
      'on both sides. That allows 1.8x and little over 1x. Five other tiles and wider blocks gain under 5%, and no product of scales a tenth.',
  ],
  [
    /^Chromium embed 1 x 13 .*float32/,
    'Reading the weights. A banded GEMV, narrower panels and reading them in place gain 2% at most, and the ratio depends much on the CPU.',
  ],
  [
    /^embed (1 x 13|one query).* int8(, from text)?$/,
    'We also tokenize. The products are half of the time, and the steps between them are too small for two threads. Other tiles ' +
      'are no faster, and without VNNI inputs of 7 bits gain only a tenth.',
  ],
  [
    /^embed \d+ passages/,
    'The products, which are 60% to 85% of the time. In int8 each 32 inputs have a scale of their own, which keeps the cosine ' +
      'over 0.99. Batches of 512 or 4,096 tokens, other tiles and weights stored transposed are no faster.',
  ],
  [
    /a token at position/,
    'Both sides read every weight from memory for each token. Other sizes of chunk and distances of prefetch are within the noise.',
  ],
  [
    /a process for/,
    "Node's own pages take 45 MB, its heap 28 with the vocabulary kept outside it, and the threads' scratch 8. Shorter chunks of " +
      'the prompt save nothing, and small pages for the scratch 5 MB. A smaller young generation saves 12 MB, but takes a flag of Node.',
  ],
  [
    /^Vespa write hex/,
    "Nine tenths is Node's making of the string. From UTF-8, or from pieces that are joined, it is slower.",
  ],
  [
    /^Vespa/,
    "Allocating a result's buffer is half of a small read, zeroed or not. Results that share one would save two fifths, but " +
      'transferring one would then empty the others.',
  ],
  [
    /^rq\d search/,
    'We score every row in full. One query is bound by memory, and for 100 three quarters of the time is byte products at the ' +
      "CPU's peak. A shortlist of 200 from rq1 ahead of rq4 makes one query 1.35x as fast, slows 100, and lowers their recall to 0.55.",
  ],
  [
    /^shrink/,
    'On models this small, half of our time is starting Node, parsing the vocabulary and syncing the file. KL has a standard ' +
      'error of 3% on these texts. Wider searches, other weights for the values, unbiased scales, and importance guessed from the norms ' +
      'or from the rows before move it by that much, both ways.',
  ],
  [
    /^train (MLP|LeNet)/,
    "Without AVX-512: products in float32, which are four fifths of the MLP's step. Other blocks and prefetches change nothing, and shallower " +
      "blocks for a weight's gradient gain 4% of that product.",
  ],
  [
    /^train ResNet-50 in bfloat16/,
    'Memory: 306 MB of weights, momentum and gradients, and a workspace of 422 MB, 2% over its least. Other lengths of the ' +
      'recomputed blocks save nothing. Letting go of the first weights saves 75 MB in a plain process, but not in this one.',
  ],
  [
    /^finetune/,
    "Without BF16, over two fifths of the step is the backward pass's products in float32, at four fifths of the peak. In int8 " +
      'they would be 1.3x as fast, but the weights and the gradients would both be rounded again.',
  ],
];

export const limitOf = (name: string): string | undefined => LIMITS.find(([rows]) => rows.test(name))?.[1];
