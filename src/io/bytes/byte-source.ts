export interface ByteSource {
  /** What messages call it. For a file, its path. */
  readonly name: string;
  readonly byteLength: number;
  /** Fills `target`, which is under 2 GiB, from a range that the caller has checked. */
  readInto(target: Uint8Array, position: number): Promise<void>;
  /** Opens a relative path from the same folder, where there is one. */
  openSibling?(name: string): Promise<ByteSource>;
  close?(): Promise<void>;
}
