package main

import (
	"cmp"
	"slices"

	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// rowPool supplies an exchange's inputs and results. Every row is a window into it, so gigabytes of rows cost only
// a copy.
type rowPool struct {
	values []uint16
	hidden int
}

// poolStarts is the number of places where a row can start. It is prime, so that rows differ.
const poolStarts = 1<<18 - 5

func newRowPool(hidden int, seed uint64) rowPool {
	return rowPool{workload.Rows(seed, poolStarts/hidden+2, hidden), hidden}
}

// result returns the row that a producer, which is an expert or a PE, writes for a token.
func (p rowPool) result(token, producer int) []uint16 {
	return p.values[(token*7919+(producer+1)*104729)%poolStarts:][:p.hidden]
}

func (p rowPool) input(row []uint16, token int) { copy(row, p.result(token, -1)) }

// writeResults writes the experts' results once. Every round routes alike, so they serve for all rounds.
func (t *trial) writeResults() error {
	return t.oracle.EachReceived(t.ctx, func(block oracle.Block) (err error) {
		rows := make([]uint16, 0, len(block.Tokens)*t.pool.hidden)
		for _, token := range block.Tokens {
			rows = append(rows, t.pool.result(int(token), block.Producer)...)
		}
		for _, l := range t.lanes {
			to := peutil.Rows(t.resultsOf(l), 2*t.pool.hidden, block.FirstRow, len(block.Tokens))
			err = cmp.Or(err, t.pe.Copy(to, shmem.HostBuffer(rows)))
		}
		return err
	})
}

func (t *trial) resultsOf(l lane) shmem.Buffer {
	if t.ownResults {
		return t.results
	}
	return l.batch.Results
}

func (t *trial) poisonOutputs(op operation) (err error) {
	t.turn = 0
	for _, l := range t.lanes {
		if op.dispatches {
			err = cmp.Or(err, t.oracle.PoisonBatch(l.batch))
		}
		err = cmp.Or(err, t.pe.Fill(l.out, oracle.Poison))
	}
	return err
}

// countWrong checks the received rows and the outputs of every lane that has had a turn.
func (t *trial) countWrong(op operation) (_ int64, err error) {
	var wrong oracle.Mismatches
	for _, l := range t.lanes[:min(t.turn, len(t.lanes))] {
		if op.dispatches {
			err = cmp.Or(err, t.oracle.CheckBatch(t.ctx, l.batch, &wrong))
		}
		if op.combines {
			err = cmp.Or(err, t.checkOutputs(l.out, &wrong))
		}
	}
	return wrong.Count, err
}

func (t *trial) checkOutputs(out shmem.Buffer, wrong *oracle.Mismatches) error {
	return t.oracle.EachOutput(t.ctx, out, func(token int, rows []uint16) {
		sum := make([]float32, t.pool.hidden)
		for got := range slices.Chunk(rows, t.pool.hidden) {
			t.oracle.Sum(sum, token, func(producer int) []uint16 { return t.pool.result(token, producer) })
			if !slices.EqualFunc(got, sum, func(bits uint16, want float32) bool { return bits == oracle.ToBF16(want) }) {
				wrong.Addf("the output of token %d differs", token)
			}
			token++
		}
	})
}
