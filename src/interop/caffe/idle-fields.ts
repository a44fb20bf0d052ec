/** The fields that may be passed over, since training comes out the same without them. Any other is read or refused. */

const ANYWHERE = [
  // How and where Caffe and GxM compute, store and report.
  'engine algotype force_nd_im2col force_backward debug_info solver_mode device_id layer_wise_reduce average_loss',
  'snapshot_prefix snapshot_format snapshot_diff snapshot_after_train checkpoint_dir checkpoint_format load_checkpoint',
  // The net and its data are given by the caller, and every test covers all of its data.
  'net net_param train_net train_net_param test_net test_net_param',
  'test_iter test_epoch test_initialization test_compute_loss test_state test_views num_test_files',
  'source backend root_folder prefetch lookahead numsplits shuffle rand_skip crop_image',
  'train_source test_source train_list test_list train_data_path test_data_path train_img_info test_img_info',
  // GxM's stored borders, and the place where it applies a ReLU's gradient.
  'physical_padding ipad ipad_h ipad_w mpad mpad_h mpad_w opad opad_h opad_w relu_bwd',
  // These are read wherever another field gives them a meaning.
  'max_iter test_interval snapshot gamma power stepsize stepvalue step_values warmup_epochs momentum2 delta rms_decay',
  'bias_filler value min max mean std variance_norm',
].flatMap((names) => names.split(' '));

/** Padding is a stored border, but for a node that has a window. */
const BORDER = /^node\.(fused_bnorm_param|dummy_data_param|data_param\.image_xform_param|relu_param)\.pad(_[hw])?$/;

/** `path` is that of the field's block, with a dot at its end. */
export const isIdle = (path: string, name: string): boolean => ANYWHERE.includes(name) || BORDER.test(path + name);
