// Package inferencex speaks InferenceX's formats: master configs, the job matrix that is made of them,
// and the result rows that its dashboard ingests.
package inferencex

// The labels in which a point carries what a result row says and plateau cannot see for itself.
const (
	labelHardware     = "hw"
	labelImage        = "image"
	labelModel        = "model"
	labelModelPrefix  = "model_prefix"
	labelFramework    = "framework"
	labelPrecision    = "precision"
	labelSpecDecoding = "spec_decoding"
	labelISL          = "isl"
	labelOSL          = "osl"
	labelDisagg       = "disagg"
	labelMultinode    = "multinode"
	labelMTP          = "mtp"
	labelIdleDecodeDP = "decode_dp_attention" // a row repeats it even for no decode workers
	labelRouting      = "moe_routing"
	labelSourceConfig = "source_config"

	// The rest belong to the main revision, whose rows always have a fingerprint, if only an empty one.
	labelFingerprint   = "recipe_fingerprint"
	labelRouterName    = "router_name"
	labelRouterVersion = "router_version"
	labelTransfer      = "kv_p2p_transfer"
	labelPrefillHW     = "prefill_hw"
	labelDecodeHW      = "decode_hw"
	labelDCP           = "dcp_size" // with prefill_ or decode_ in front for those roles
)

// Values of spec-decoding. Offline is no method: it chooses the benchmark of decode steps.
const (
	noSpeculation = "none"
	mtp           = "mtp"
	draftModel    = "draft_model"
	offline       = "offline"
)

// simulatedPrefix goes in front of a simulated row's hw. The dashboard ignores a field that it does not
// know, but skips a row whose hardware it does not know.
const simulatedPrefix = "simulated-"

const unknown, decodeStep = "unknown", "decode_step"
