/** The dot products that a target may have as instructions. Each makes a microkernel possible. */
export type Dot = 'dotBf16' | 'dotU8I8' | 'dotI8I8' | 'halfDotsU8I8';

/** A block of sums that stays in registers. */
export interface Tile {
  readonly rows: number;
  readonly vectors: number;
}

/** What was measured to be fastest. None of it changes what a kernel may do. */
export interface Tuning {
  /** The cache that one core has to itself, which sizes the blocks of a product. */
  readonly cacheBytes: number;
  /** From the narrowest to the widest. */
  readonly tiles: readonly Tile[];
  /** For a microkernel that needs a second register for each sum. */
  readonly tileWithPartials: Tile;
  /** Whether a GEMV kernel beats tiles for up to 32 rows. */
  readonly bandsRows?: boolean;
  /** How many vectors of an elementwise loop go side by side. */
  readonly interleaving: number;
  /** Whether each turn of a loop and each address cost enough to unroll short loops, and to copy operands to fixed places. */
  readonly costlyLoops?: boolean;
}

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
  readonly dots: readonly Dot[];
  /** `countBits` is one instruction. */
  readonly countBits: boolean;
  /** Floats may flush subnormals and round either way, as on a GPU, so exact results must come from integer code. */
  readonly looseFloats?: boolean;
  readonly tuning: Tuning;
}
