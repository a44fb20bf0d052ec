/** For peers/model-hosts.test.ts. The packages are installed here, with the other JavaScript peers. */
export { MemoryVectorStore } from '@langchain/classic/vectorstores/memory';
export { embed, embedMany } from 'ai';
