/** The suites share one process of ours and one of PyTorch's, which takes seconds to start. Each also runs alone. */
import './torch-arithmetic.suite.js';
import './torch-casts.suite.js';
import './torch-nets.suite.js';
import './torch-operations.suite.js';
import './torch-training.suite.js';
