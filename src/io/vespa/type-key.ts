/** The metadata that holds a tensor's Vespa type. The registry needs it without loading the reader. */
export const TYPE_KEY = 'vespa.type';
