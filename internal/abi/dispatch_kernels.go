package abi

// Variants names the kernels that serve one grouping of rows. Each kind of call has a kernel of its
// own, because a short call is bound by the instructions that it must fetch.
type Variants struct {
	Dispatch, SmallDispatch, LargeDispatch, PacketDispatch         string
	Combine, PushCombine, PacketCombine, FP8Combine, BiasedCombine string
}

// The kernels of kernels/src/moeshmem.cpp, less their prefix.
var (
	ByRankKernels = Variants{
		"dispatch_rank", "dispatch_rank_small", "dispatch_rank", "dispatch_rank_packets",
		"combine_rank", "combine_rank_push", "combine_rank_packets", "combine_rank_fp8", "combine_rank_biased",
	}
	ByExpertKernels = Variants{
		"dispatch_expert", "dispatch_expert_small", "dispatch_expert_large", "dispatch_expert_packets",
		"combine_expert", "combine_expert_push", "combine_expert_packets", "combine_expert_fp8", "combine_expert_biased",
	}
)

// ExchangeKernels lists them all. A PE loads them as it starts, since loading waits for running kernels.
func ExchangeKernels() []string {
	names := []string{"prologue", "epilogue", "epilogue_fp8", "arrange", "sum_in", "control"}
	for _, v := range []Variants{ByRankKernels, ByExpertKernels} {
		names = append(names, v.Dispatch, v.SmallDispatch, v.LargeDispatch, v.PacketDispatch,
			v.Combine, v.PushCombine, v.PacketCombine, v.FP8Combine, v.BiasedCombine)
	}
	return names
}
