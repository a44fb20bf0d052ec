/** The suites share a process: loading the library and generating kernels is most of the time. Each also runs alone. */
import './compare.suite.js';
import './convert.suite.js';
import './formats.suite.js';
import './inspect.suite.js';
import './json.suite.js';
import './output-file.suite.js';
import './quantize.suite.js';
import './reports.suite.js';
import './scales.suite.js';
import './search.suite.js';
import './train-data.suite.js';
import './train.suite.js';
import './usage.suite.js';
