package collective_test

import (
	"context"
	"fmt"

	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

func Example() {
	err := shmem.Run(context.Background(), shmem.Config{PEs: 4, Backend: shmem.CPU}, func(pe *shmem.PE) error {
		c, err := collective.New(pe, collective.Config{})
		if err != nil {
			return err
		}
		values := []float32{1, float32(pe.Rank())}
		b := shmem.HostBuffer(values)
		if err := c.AllReduce(pe.Stream(), b, b, collective.Float32, collective.Sum); err != nil {
			return err
		}
		if pe.Rank() == 0 {
			fmt.Println(values)
		}
		return c.Close()
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: [4 6]
}
