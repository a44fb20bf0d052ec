/** The suites share a process: loading the library and generating kernels is most of the time. Each also runs alone. */
import './binary.suite.js';
import './cells.suite.js';
import './files.suite.js';
import './text.suite.js';
