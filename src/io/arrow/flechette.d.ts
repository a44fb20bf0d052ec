/** flechette's entry point takes and gives whole files. Its modules work a message at a time, and have their types apart. */
declare module '@uwdata/flechette/src/index.js' {
  export * from '@uwdata/flechette';
}
declare module '@uwdata/flechette/src/decode/block.js' {
  export * from '@uwdata/flechette/dist/types/decode/block.js';
}
declare module '@uwdata/flechette/src/decode/message.js' {
  export * from '@uwdata/flechette/dist/types/decode/message.js';
}
declare module '@uwdata/flechette/src/decode/schema.js' {
  export * from '@uwdata/flechette/dist/types/decode/schema.js';
}
declare module '@uwdata/flechette/src/decode/table-from-ipc.js' {
  export * from '@uwdata/flechette/dist/types/decode/table-from-ipc.js';
}
declare module '@uwdata/flechette/src/encode/builder.js' {
  export * from '@uwdata/flechette/dist/types/encode/builder.js';
}
declare module '@uwdata/flechette/src/encode/footer.js' {
  export * from '@uwdata/flechette/dist/types/encode/footer.js';
}
declare module '@uwdata/flechette/src/encode/sink.js' {
  export * from '@uwdata/flechette/dist/types/encode/sink.js';
}
