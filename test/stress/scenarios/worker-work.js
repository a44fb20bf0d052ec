/** Work that threads share, on either build of the library. Its result is bytes. */
export function workOn({ quantize, search, tensor }, values, shape) {
  const x = tensor(values, { shape });
  return () => {
    const { scores } = search(x.matmul(x.transpose()).gelu().matmul(x), quantize(x, 'int8'), { k: 3 });
    return scores.toBytes();
  };
}
