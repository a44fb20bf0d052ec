declare module 'lz4js' {
  const lz4: {
    /** Gives the number of bytes that the frame holds. */
    decompressFrame(frame: Uint8Array, target: Uint8Array): number;
  };
  export default lz4;
}
