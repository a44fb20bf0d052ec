/** The suites share a process: loading the library and generating kernels is most of the time. Each also runs alone. */
import './cereal.suite.js';
import './gguf-malformed.suite.js';
import './gguf.suite.js';
import './layouts.suite.js';
import './malformed.suite.js';
import './numpy.suite.js';
import './quantized.suite.js';
import './read.suite.js';
import './save.suite.js';
import './shards.suite.js';
import './sources.suite.js';
import './text.suite.js';
