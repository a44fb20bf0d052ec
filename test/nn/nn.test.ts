/** The suites share a process, and so the library and its generated kernels. Each also runs alone. */
import './checkpoint.suite.js';
import './layers.suite.js';
import './prototxt-files.suite.js';
import './prototxt-nodes.suite.js';
import './solver.suite.js';
import './trainer.suite.js';
import './windows.suite.js';
