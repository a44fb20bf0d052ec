import faiss
from codes import serve_codes


def configure(threads):
    faiss.omp_set_num_threads(threads)
    return f"faiss {faiss.__version__} ({faiss.SIMDConfig.get_level_name()})"


def encode(corpus, bits):
    index = faiss.index_factory(corpus.shape[1], f"RR,RaBitQ{bits if bits > 1 else ''}", faiss.METRIC_INNER_PRODUCT)
    index.train(corpus)
    index.add(corpus)
    return index


serve_codes(
    configure, encode, lambda index, queries, k: index.search(queries, k)[1], lambda index: index.sa_code_size()
)
