declare module 'lz4js' {
  const lz4: {
    /** Gives where the block's bytes end in `target`. It may refer to those before `filled`. */
    decompressBlock(source: Uint8Array, target: Uint8Array, start: number, length: number, filled: number): number;
  };
  export default lz4;
}
declare module 'lz4js/xxh32.js' {
  const xxh32: { hash(seed: number, bytes: Uint8Array, start: number, length: number): number };
  export default xxh32;
}
