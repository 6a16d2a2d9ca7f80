// Serving is a decode loop in which two micro-batches overlap: while one's tokens travel, the other
// computes. Each has a lane of its own.
//
//	go run ./examples/serving
//
// It runs on the CPU. On a GPU the calls are the same, and the arithmetic is kernels on the stream.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	pes, steps, layers               = 4, 8, 3
	hidden, experts, topK, maxTokens = 1024, 32, 4, 16
)

// microBatch is half of the tokens that a PE decodes in a step.
type microBatch struct {
	lane    int
	count   int
	rows    []uint16 // BF16
	ids     []int32
	weights []float32
	batch   dispatch.Batch
	// wanted is what rows should hold, worked out with no exchange.
	wanted []uint16
}

func main() {
	if err := shmem.Run(context.Background(), shmem.Config{PEs: pes, Backend: shmem.CPU}, serve); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d steps of %d layers on %d PEs: every token is right\n", steps, layers, pes)
}

func serve(pe *shmem.PE) error {
	ex, err := dispatch.New(pe, dispatch.Config{
		Hidden: hidden, Experts: experts, TopK: topK, MaxTokens: maxTokens, Layout: dispatch.ByExpert, Lanes: 2,
	})
	if err != nil {
		return err
	}
	random, stream := rand.New(rand.NewPCG(1, uint64(pe.Rank()))), pe.Stream()

	send := func(m *microBatch) (err error) {
		m.route(random) // attention would come first
		m.batch, err = ex.DispatchSend(stream, dispatch.Tokens{
			Count: m.count, Lane: m.lane,
			Rows: shmem.HostBuffer(m.rows), IDs: shmem.HostBuffer(m.ids), Weights: shmem.HostBuffer(m.weights),
		})
		return err
	}
	compute := func(m *microBatch) error {
		if err := ex.DispatchReceive(stream, m.batch); err != nil {
			return err
		}
		runExperts(m.batch)
		return ex.CombineSend(stream, m.batch)
	}
	finish := func(m *microBatch) error { return ex.CombineReceive(stream, m.batch, shmem.HostBuffer(m.rows)) }

	for step := range steps {
		pair := []*microBatch{admit(0, random), admit(1, random)}
		// Between any send and its receive lies a stage of the other micro-batch.
		for _, stage := range slices.Repeat([]func(*microBatch) error{send, compute, finish}, layers) {
			for _, m := range pair {
				if err := stage(m); err != nil {
					return err
				}
			}
		}
		// On a GPU this is the step's only wait, and it brings what the kernels found wrong.
		if err := ex.Wait(stream); err != nil {
			return err
		}
		for _, m := range pair {
			if !slices.Equal(m.rows, m.wanted) {
				return fmt.Errorf("step %d, lane %d: wrong output", step, m.lane)
			}
		}
	}
	return ex.Close()
}

// admit takes in some requests. A PE with none still makes every call.
func admit(lane int, random *rand.Rand) *microBatch {
	count := random.IntN(maxTokens + 1)
	values := make([]float32, count*hidden)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	m := &microBatch{
		lane: lane, count: count,
		rows: make([]uint16, len(values)), ids: make([]int32, count*topK), weights: make([]float32, count*topK),
	}
	cpu.EncodeBF16(m.rows, values)
	m.wanted = slices.Clone(m.rows)
	return m
}

// route stands in for a router, and takes wanted through the layer.
func (m *microBatch) route(random *rand.Rand) {
	for token := range m.count {
		row, results := m.wanted[token*hidden:][:hidden], make([][]uint16, topK)
		for k, id := range random.Perm(experts)[:topK] {
			m.ids[token*topK+k], m.weights[token*topK+k] = int32(id), random.Float32()
			results[k] = make([]uint16, hidden)
			expert(results[k], row, int32(id))
		}
		cpu.WeightedSum(row, results, m.weights[token*topK:][:topK])
	}
}

func runExperts(batch dispatch.Batch) {
	rows, results := shmem.View[uint16](batch.Rows), shmem.View[uint16](batch.Results)
	for row, id := range shmem.View[int32](batch.IDs) {
		if id >= 0 {
			expert(results[row*hidden:][:hidden], rows[row*hidden:][:hidden], id)
		}
	}
}

// expert stands in for an MLP.
func expert(result, row []uint16, id int32) {
	cpu.WeightedSum(result, [][]uint16{row}, []float32{float32(id+1) / experts})
}
