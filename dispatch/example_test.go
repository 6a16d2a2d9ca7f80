package dispatch_test

import (
	"context"
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// Two PEs hold four experts, of which expert e multiplies by e.
func Example() {
	const hidden = 8
	err := shmem.Run(context.Background(), shmem.Config{PEs: 2}, func(pe *shmem.PE) error {
		ex, err := dispatch.New(pe, dispatch.Config{Hidden: hidden, Experts: 4, TopK: 2, MaxTokens: 1, Layout: dispatch.ByExpert})
		if err != nil {
			return err
		}
		token, values := make([]uint16, hidden), []float32{1, 2, 3, 4, 5, 6, 7, 8}
		cpu.EncodeBF16(token, values)
		batch, err := ex.Dispatch(pe.Stream(), dispatch.Tokens{
			Count: 1, Rows: shmem.HostBuffer(token),
			IDs: shmem.HostBuffer([]int32{1, 3}), Weights: shmem.HostBuffer([]float32{0.5, 0.5}),
		})
		if err != nil {
			return err
		}

		rows, results := shmem.View[uint16](batch.Rows), shmem.View[uint16](batch.Results)
		for row, expert := range shmem.View[int32](batch.IDs) {
			if expert >= 0 {
				cpu.WeightedSum(results[row*hidden:][:hidden], [][]uint16{rows[row*hidden:]}, []float32{float32(expert)})
			}
		}

		if err := ex.Combine(pe.Stream(), batch, shmem.HostBuffer(token)); err != nil {
			return err
		}
		if cpu.DecodeBF16(values, token); pe.Rank() == 0 {
			fmt.Println(values)
		}
		return ex.Close()
	})
	fmt.Println(err)
	// Output:
	// [2 4 6 8 10 12 14 16]
	// <nil>
}
