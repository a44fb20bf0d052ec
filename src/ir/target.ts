/** What a kernel may ask about the machine that it is being built for. */
export interface Target {
  readonly vectorBytes: number;
  readonly vectorRegisters: number;
  /** `mulAdd` is one instruction, which needs no register for the product. */
  readonly fusedMulAdd: boolean;
  /** `load` and `store` take a byte count. */
  readonly partialMemory: boolean;
  /** Prefetches, and stores that bypass the cache, do something. */
  readonly controlsCache: boolean;
  /** Has `scale`. */
  readonly scale: boolean;
  /** Has `rotl`. */
  readonly rotate: boolean;
  /** Has `halfToFloat` and `floatToHalf`. */
  readonly halfConversion: boolean;
  /** Has `dotBf16`. */
  readonly dotBf16: boolean;
  /** Has `dotU8I8`, and `dotI16` as one instruction. */
  readonly dotU8I8: boolean;
  /** Has `halfDotsU8I8`. */
  readonly halfDots?: boolean;
  /** `countBits` is one instruction. */
  readonly countBits: boolean;
  /** Floats may flush subnormals and round either way, as on a GPU, so exact results must come from integer code. */
  readonly looseFloats?: boolean;
  /** The cache that one core has to itself, which sizes the blocks of a product. */
  readonly cacheBytes: number;
}
