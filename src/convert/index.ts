export type { Destination } from '../io/bytes/sink.js';
export type { Source } from '../io/bytes/source.js';
export type { TensorEntry } from '../io/format.js';
export type { FormatName, RowId } from '../io/options.js';
export type { Progress, TaskOptions } from '../io/progress.js';
export type { Coverage, Share } from '../reports/coverage.js';
export type { Figures, Reason } from '../reports/figures.js';
export type { Magnitudes } from '../reports/magnitudes.js';
export type { Rule, TargetFlags } from '../reports/planning/target.js';
export type { RecallOutcome, RecallReport, Recommendation } from '../reports/recall.js';
export type { Statistics } from '../reports/statistics.js';
export type { Cost, FormatCost, Survey, TensorCosts } from '../reports/survey.js';
export type { CalibrationOptions } from './calibration/options.js';
export type { Method } from './calibration/rounding.js';
export { compare } from './comparison/compare.js';
export type { FilesReport, Finding } from './comparison/findings.js';
export type { FormatsReport } from './comparison/formats.js';
export type { FilesOptions, FormatsOptions } from './comparison/options.js';
export { convert } from './convert.js';
export type { ModelFormatsOptions } from './evaluation/formats.js';
export type {
  ModelCost,
  ModelFormatsReport,
  PredictionQuality,
  Quality,
  TextOptions,
  VectorQuality,
} from './evaluation/judge.js';
export type { ModelsOptions, ModelsReport } from './evaluation/models.js';
export type { InputOptions } from './input.js';
export { inspect, type InspectedTensor, type InspectionReport, type InspectOptions } from './inspect.js';
export type { ConversionOptions } from './options.js';
export { measureRecall, type RecallOptions } from './recall.js';
export type { ConversionReport, TensorReport } from './report.js';
export { searchFile, type SearchFileOptions, type SearchFileReport } from './searching/search-file.js';
