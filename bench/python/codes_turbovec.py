import os

import turbovec
from codes import serve_codes

# Its slices only let Ctrl-C through, and cost time.
turbovec.BATCH_CHUNK_SIZE = 0


def configure(threads):
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    return f"turbovec {turbovec.__version__}"


def encode(corpus, bits):
    index = turbovec.TurboQuantIndex(dim=corpus.shape[1], bit_width=bits)
    index.calibrate(corpus[:: -(-len(corpus) // 1024)].copy())
    index.add(corpus)
    return index


serve_codes(
    configure,
    encode,
    lambda index, queries, k: index.search(queries, k)[1],
    lambda index: index.dim * index.bit_width // 8 + 4,
)
