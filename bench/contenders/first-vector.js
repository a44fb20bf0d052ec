/** `first-vector.js LIBRARY FOLDER PRECISION TEXT` prints one vector. It is JavaScript, so that no loader is timed. */
const [library, folder, precision, text] = process.argv.slice(2);

async function ours() {
  const { loadEmbedder } = await import('../../dist/models/index.js');
  return (await loadEmbedder(folder, { dtype: precision })).embed(text);
}

async function theirs() {
  const { pipeline } = await import('@huggingface/transformers');
  const extract = await pipeline('feature-extraction', folder, {
    dtype: precision === 'int8' ? 'q8' : 'fp32',
    session_options: { intraOpNumThreads: Number(process.env.OMP_NUM_THREADS) },
  });
  return extract(text, { pooling: 'mean', normalize: true });
}

console.log(JSON.stringify([...(await (library === 'demitensor' ? ours() : theirs())).data]));
