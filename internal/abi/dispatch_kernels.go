package abi

// DispatchKernels names the kernels of package dispatch, which all take a Geometry's workgroups.
var DispatchKernels = []string{
	"dispatch_rank", "dispatch_rank_packets", "dispatch_expert", "dispatch_expert_packets",
	"dispatch_rank_few", "dispatch_expert_small", "dispatch_expert_many",
	"combine_rank", "combine_rank_push", "combine_expert", "combine_expert_push",
	"combine_rank_packets", "combine_expert_packets", "combine_rank_fp8", "combine_expert_fp8", "pass", "pack",
}
