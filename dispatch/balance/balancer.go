package balance

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc64"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	// ErrClosed is the error of a call on a balancer that has been closed, or whose PE has.
	ErrClosed = errors.New("balance: the balancer or its PE is closed")
	// ErrInterrupted ends a move on every living PE alike. The present placement stays.
	ErrInterrupted = errors.New("balance: a PE was lost or the job has regrouped, so the move cannot go on: call Balancer.Recover, and plan again")
)

var balancerKind = endpoint.Kind{Name: "a balancer", ErrClosed: ErrClosed, ErrBroken: errors.New("balance: the move has failed")}

// Array is one of the arrays of a PE's weights, such as a projection or its scales. Memory is [local slots][SlotBytes].
// It may be any memory of the PE's device. Packets read that of PE.Malloc and PE.Alloc in place, and the rest through staging.
type Array struct {
	Memory    shmem.Buffer
	SlotBytes int64
}

// Balancer keeps one layer's table, load counters and weights on one PE. Its calls come one at a time. Those that are
// collective follow the work on the PE's stream, so first wait for any other stream that uses the layer.
type Balancer struct {
	config  Config
	weights []Array
	pe      *shmem.PE
	info    *endpoint.PE
	life    *endpoint.Lifecycle
	// first and count are this PE's slots.
	first, count int

	table, counters shmem.Buffer
	// counted is, by expert, what has been taken from the counters and not yet given to Load.
	counted []int64

	// present is always right about this PE's own slots. After a failure, Recover makes it right about the others'.
	present Placement
	// version is the number of the collective call that began the last Adopt or committed move. It only grows.
	version uint64
	move    *move // nil unless one has begun
}

// New makes a balancer whose slots are all empty. It is not collective. At start-up, go on with
// Adopt. A PE that joins a running job may do the same, and calls Recover once it is admitted.
func New(pe *shmem.PE, config Config, weights []Array) (*Balancer, error) {
	config = config.withDefaults(pe.Size())
	if err := config.check(); err != nil {
		return nil, err
	}
	b := &Balancer{
		config: config, weights: append([]Array(nil), weights...), pe: pe, info: endpoint.Of(pe).Info(),
		life: endpoint.NewLifecycle(endpoint.Of(pe), balancerKind), counted: make([]int64, config.Experts), present: emptyPlacement(config.Slots),
	}
	b.first, b.count = config.LocalSlots(pe.Rank(), pe.Size())
	if err := b.checkWeights(); err != nil {
		return nil, err
	}
	tableBytes, counterBytes := int64(4*config.Experts*config.Width), int64(4*b.count)
	if err := b.life.Enter(); err != nil {
		return nil, err
	}
	memory, err := b.life.Own(endpoint.Of(pe).Alloc(tableBytes + counterBytes))
	b.life.Leave()
	if err != nil {
		return nil, err
	}
	whole := shmem.HostBuffer(memory.Host)
	if pe.Device() != nil {
		whole = shmem.DeviceBuffer(hip.Ptr(memory.Device), memory.Len)
	}
	b.table, b.counters = whole.Slice(0, tableBytes), whole.Slice(tableBytes, counterBytes)
	if err := cmp.Or(b.clearTable(), pe.Fill(b.counters, 0)); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.life.OnAdmit(b.awaitRecover)
	return b, nil
}

// awaitRecover clears the table, since a joiner may have missed moves, and its slots may lack what the others' tables
// say. If every joiner was refused or lost on the way, Admit returns nobody, and the table is still right.
func (b *Balancer) awaitRecover() error {
	masked := b.info.Masked()
	for pe := range b.info.Live() {
		if b.info.AdmittedIn(pe) == b.info.Membership().Generation && !masked.Has(pe) {
			return b.clearTable()
		}
	}
	return nil
}

func (b *Balancer) checkWeights() error {
	const mostSlotBytes = 1 << 40
	if len(b.weights) == 0 {
		return errors.New("balance: there are no weights: give every array that an expert needs")
	}
	for i, a := range b.weights {
		switch needed := a.SlotBytes * int64(b.count); {
		case a.SlotBytes < 1 || a.SlotBytes > mostSlotBytes:
			return fmt.Errorf("balance: array %d of the weights has %d bytes for each slot: use 1 to %d", i, a.SlotBytes, int64(mostSlotBytes))
		case a.Memory.Len() != needed:
			return fmt.Errorf("balance: array %d of the weights has %d bytes: give %d, for the %d slots of PE %d with %d each",
				i, a.Memory.Len(), needed, b.count, b.pe.Rank(), a.SlotBytes)
		case needed == 0:
		case b.pe.Device() != nil && a.Memory.DevicePtr() == 0:
			return fmt.Errorf("balance: array %d of the weights is in host memory, but the PE is on a GPU: give memory of that GPU", i)
		case b.pe.Device() == nil && shmem.View[byte](a.Memory) == nil:
			return fmt.Errorf("balance: array %d of the weights is in GPU memory, but the PE is on the CPU: give host memory", i)
		}
	}
	return nil
}

// Table returns what to give a dispatch as Tokens.Placement. Its memory never moves, so graphs stay valid.
func (b *Balancer) Table() dispatch.Placement {
	return dispatch.Placement{Replicas: b.table, Experts: b.config.Experts, Width: b.config.Width}
}

// Counters returns what to give a dispatch as Tokens.Load.
func (b *Balancer) Counters() shmem.Buffer { return b.counters }

// Placement returns a copy of the placement that the table has.
func (b *Balancer) Placement() Placement { return b.present.withShares() }

// Plan is [Plan] for the present placement, and the PEs that lived at the job's last collective call. It is not collective.
// A joiner that has yet to be admitted plans for every place, so that it can repeat the job's set-up.
func (b *Balancer) Plan(load []int64) (Placement, error) {
	topology := topologyOf(b.pe)
	if b.info.Alone() {
		topology.Masked = nil
	}
	return Plan(b.config, topology, load, b.present)
}

// Adopt changes the table to a placement whose weights the caller has already put in their slots.
// It is collective, and comes between steps.
func (b *Balancer) Adopt(p Placement) error {
	invalid := cmp.Or(b.checkIdle(), p.checkWhole(b.config))
	if invalid == nil {
		p = p.withShares()
	}
	return b.collective(fmt.Sprintf("Balancer.Adopt(placement %016x)", p.digest()), invalid, func() error {
		b.version = b.info.Collectives()
		return b.install(p)
	})
}

// Load returns the tokens that each expert has had on all living PEs since the last call. It is collective, and comes between steps.
func (b *Balancer) Load() ([]int64, error) {
	var load []int64
	err := b.collective("Balancer.Load()", nil, func() (err error) {
		if err = b.info.FirstFailure(b.takeCounters()); err == nil {
			load, err = b.sumOverPEs(func() []int64 { return b.counted })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	clear(b.counted)
	return load, nil
}

// takeCounters credits the counters to the experts that the slots hold now, and clears them.
func (b *Balancer) takeCounters() error {
	counts := make([]uint32, b.count)
	if err := b.pe.Copy(shmem.HostBuffer(counts), b.counters); err != nil {
		return err
	}
	for i, tokens := range counts {
		if expert := b.present.Experts[b.first+i]; expert != Empty {
			b.counted[expert] += int64(tokens)
		}
	}
	return b.pe.Fill(b.counters, 0)
}

// install makes p the present placement, once this PE's slots hold it.
func (b *Balancer) install(p Placement) error {
	err := b.takeCounters()
	b.present = p
	return cmp.Or(err, b.pe.Copy(b.table, shmem.HostBuffer(p.table(b.config, b.pe.Rank(), b.pe.Size()))))
}

// clearTable makes every dispatch with a token fail, which is better than sending it to the wrong expert.
func (b *Balancer) clearTable() error { return b.pe.Fill(b.table, 0xFF) }

// collective runs body once every PE is in the same call of a like balancer. A PE whose arguments are
// invalid still takes its turn, so that the call fails on the others too.
func (b *Balancer) collective(call string, invalid error, body func() error) error {
	if err := b.life.Enter(); err != nil {
		return err
	}
	defer b.life.Leave()
	if invalid != nil {
		_ = b.pe.Refuse() // if the others do not come, the next call says so
		return invalid
	}
	var slotBytes []int64
	for _, a := range b.weights {
		slotBytes = append(slotBytes, a.SlotBytes)
	}
	agreed := func() error {
		if err := b.info.Agree(fmt.Sprintf("%s with %+v and slots of %v bytes", call, b.config, slotBytes)); err != nil {
			return err
		}
		return body()
	}
	if b.config.Elastic {
		return b.info.Elastically(agreed)
	}
	return agreed()
}

var digestTable = crc64.MakeTable(crc64.ECMA)

func (p Placement) digest() uint64 {
	return crc64.Update(crc64.Checksum(shm.Bytes(p.Experts), digestTable), digestTable, shm.Bytes(p.Shares))
}

// Close drops any move that has not been committed, and frees the table and the counters. It waits for no other PE, and must
// come before the PE's Close. Closing twice is harmless.
func (b *Balancer) Close() error { return errors.Join(b.endMove(), b.life.Close()) }
