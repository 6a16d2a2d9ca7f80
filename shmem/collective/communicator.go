// Package collective has all-reduce and the other collectives, among all PEs or a team, and sends and receives between
// two of them.
//
// Buffers may be any of the PE's memory, of any length and alignment. Long calls are quickest
// on buffers in the symmetric heap, which peers read and write directly. Reductions are
// in FP32 and in rank order, so every member gets the same bits, whatever the algorithm.
//
// On a GPU a call queues one kernel on the caller's stream and returns. None waits for the
// host or allocates, so calls can be captured in graphs; what the kernels find wrong comes from
// [Communicator.Err] or [Communicator.Wait]. On the CPU a call does its work before it
// returns, and returns those errors itself.
//
// A call that members disagree on, or that one refuses, fails on all of them, and the
// next one works. The output of a call that fails is NaN, unless its own arguments were refused.
//
// A communicator that loses a member fails, unless [Config.Elastic] has it go on among the others.
package collective

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Communicator is one PE's end of a team's collectives and transfers. Its collectives come in the same order on every
// member, and those of different goroutines take turns. On a GPU they must be in stream order:
// kernels that run at once break the communicator. Different communicators are independent.
type Communicator struct {
	config Config
	layout layout
	pe     *shmem.PE
	info   *endpoint.PE
	gpu    *endpoint.GPU // nil on the CPU
	rank   int
	routes

	shared shmem.Buffer
	mail   int64 // where shared lies in the heap
	runner runner
	turn   sync.Mutex // serialises calls, and guards call and the runner
	call   call
	// admission keeps a reset from the groups of transfers, which on the CPU do not take turns.
	admission sync.RWMutex
	// leastStagedShare is the shortest share that the copy engine stages. It is the same on every member.
	leastStagedShare int64

	tag    atomic.Uint32
	unread atomic.Pointer[error] // see resetForAdmission

	life *endpoint.Lifecycle
}

// runner carries out calls on one kind of device.
type runner interface {
	// run returns the fault of a call that it has finished, if there is one.
	run(stream shmem.Stream, c *call) (abi.Status, error)
	// transfer carries out a group, whose transfers are in the order of their channels.
	transfer(stream shmem.Stream, g *group) error
	// reported returns the first fault of the calls that have ended since it was last asked.
	reported() (status abi.Status, found bool)
	queueReaches(b shmem.Buffer) bool
	// reset forgets every call so far.
	reset() error
	// absent returns the ranks that an elastic team's latest call went on without.
	absent() (abi.PESet, error)
}

var communicatorKind = endpoint.Kind{Name: "a communicator", ErrClosed: ErrClosed, ErrBroken: ErrBroken}

// New makes a communicator. It is collective over all PEs of the job, in the team or not,
// and fails on every PE or on none.
func New(pe *shmem.PE, config Config) (*Communicator, error) {
	if err := pe.Quiet(); err != nil {
		_ = pe.Refuse() // if the others do not come, the next call says so
		return nil, err
	}
	c := &Communicator{pe: pe, info: endpoint.Of(pe).Info(), life: endpoint.NewLifecycle(endpoint.Of(pe), communicatorKind)}
	c.gpu, _ = endpoint.Of(pe).(*endpoint.GPU)
	err := c.agreeOn(config)
	if err == nil {
		c.routes = newRoutes(c.config.Team, c.info.Me, c.info.Machines)
		c.layout, err = c.layOut()
	}
	if err == nil {
		c.shared, err = pe.Malloc(c.layout.total)
	}
	if err != nil {
		return nil, err
	}
	c.mail = c.life.OwnBlock(c.shared.Address())
	if c.gpu != nil {
		// Loading a module waits for running kernels, and here no PE has any.
		c.runner, err = newGPURunner(c)
	} else {
		c.runner = newCPURunner(c)
	}
	if err == nil {
		err = c.reset()
	}
	members := make([]int, c.Size())
	for rank := range members {
		members[rank] = c.config.Team.PE(rank)
	}
	c.life.Elastic = c.config.Elastic
	if err := c.life.InStep(err, members); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.life.OnAdmit(c.resetForAdmission)
	return c, nil
}

// reset makes this end of the communicator as new. No member may be in a call.
func (c *Communicator) reset() error {
	return errors.Join(endpoint.Of(c.pe).Fill(c.info.Heaps[c.info.Me].Slice(c.mail, c.layout.scratch), 0), c.runner.reset())
}

// resetForAdmission keeps an error that has not been read, which may be all that tells of a failed output. It no longer
// wraps its cause, as the communicator works again.
func (c *Communicator) resetForAdmission() error {
	c.admission.Lock()
	defer c.admission.Unlock()
	c.turn.Lock()
	defer c.turn.Unlock()
	if status, found := c.runner.reported(); found {
		err := errors.New("collective: a call failed before the last admission: " + c.explain(status).Error())
		c.unread.CompareAndSwap(nil, &err) // pairs with the swap in Err
	}
	return c.reset()
}

// usesMessages says that all data travels in messages, which only their receiver's machine reads.
func (c *Communicator) usesMessages() bool { return c.multinode() || c.config.Elastic }

// agreeOn settles the configuration with the other PEs.
func (c *Communicator) agreeOn(config Config) error {
	team := cmp.Or(config.Team, c.pe.World())
	config.Team = shmem.Team{}
	config, badConfig := config.resolved(c.gpu != nil, c.info.PEs)
	team, badTeam := c.pe.World().Split(team.Start, team.Stride, team.Size)
	if err := c.info.Agree(fmt.Sprintf("collective.New(%+v)", config)); err != nil {
		return err
	}
	if err := c.info.FirstFailure(cmp.Or(badConfig, badTeam)); err != nil {
		return err
	}
	room := 1
	if c.gpu != nil {
		room = c.gpu.Device.Units / c.gpu.Sharers
	}
	type proposal struct {
		pe, room int
		team     shmem.Team
		share    int64
	}
	teams := make([]shmem.Team, c.info.PEs) // an excluded PE's stays empty
	err := control.GatherEach(&c.info.PE, []proposal{{c.info.Me, room, team, c.stagedShareOfLinks()}}, func(p proposal) {
		teams[p.pe], room = p.team, min(room, p.room)
		c.leastStagedShare = max(c.leastStagedShare, p.share)
	})
	if err = cmp.Or(err, teamsAgree(teams, config.Elastic || c.info.Excluded() != nil)); err != nil {
		return err
	}
	// Each workgroup fills a multiprocessor. All must fit at once, or those that wait keep out those they wait for.
	if c.gpu != nil && max(config.Workgroups, 1) > room {
		return fmt.Errorf("collective: the PEs that share a GPU have room for %d workgroups each, not %d: lower Config.Workgroups, or use fewer PEs",
			room, max(config.Workgroups, 1))
	}
	config.Team, config.Workgroups = team, min(cmp.Or(config.Workgroups, defaultWorkgroups), room)
	c.config, c.rank = config, team.Rank(c.info.Me)
	return nil
}

// teamsAgree checks that the members of each PE's team have named it too. Members may be absent from an elastic team,
// and from that of a PE which has yet to join them.
func teamsAgree(teams []shmem.Team, mayBeAbsent bool) error {
	for pe, team := range teams {
		for rank := range team.Size {
			switch member := team.PE(rank); {
			case teams[member].Size == 0 && mayBeAbsent:
			case teams[member].Size == 0:
				return fmt.Errorf("collective: PE %d of the team %+v is masked: give a Config.Team without it, or set Config.Elastic", member, team)
			case teams[member] != team:
				return mismatch(pe, member, fmt.Sprintf("collective.New(team %+v)", team), fmt.Sprintf("collective.New(team %+v)", teams[member]))
			}
		}
	}
	return nil
}

// Rank returns this PE's rank in the team, or -1 if it is no member and may only Close.
func (c *Communicator) Rank() int { return c.rank }

// Size returns the number of members.
func (c *Communicator) Size() int { return c.config.Team.Size }

// Algorithm names how the last collective was carried out. For an all-reduce or a reduce that is flat, tree, tree-staged, puts,
// tree-puts or tree-fp8. For another it is flat, direct, sdma, staged, sdma-staged, puts, tree-puts or fp8.
func (c *Communicator) Algorithm() string {
	c.turn.Lock()
	defer c.turn.Unlock()
	switch last := &c.call; {
	case last.direct.packets != 0:
		return "sdma"
	case last.algorithm == puts && last.staged.isTree():
		return "tree-puts"
	case last.kind == allReduce || last.kind == reduce:
		return name(last.algorithm, "", "flat", "tree-staged", "tree", "tree-fp8", "puts")
	default:
		return name(last.algorithm, "", "flat", "staged", "direct", "fp8", "puts", "sdma-staged")
	}
}

// Err returns the first error that a kernel has reported since the last call of Err or Wait.
// It waits for nothing, so it covers only the kernels that have finished.
func (c *Communicator) Err() error {
	if err := c.life.Enter(); err != nil {
		return err
	}
	defer c.life.Leave()
	if err := c.unread.Swap(nil); err != nil { // pairs with the swap in resetForAdmission
		return *err
	}
	if status, found := c.runner.reported(); found {
		return c.explain(status)
	}
	return c.life.Usable()
}

// Wait waits for the work on stream, and returns Err.
func (c *Communicator) Wait(stream shmem.Stream) error {
	if err := c.life.Sync(stream); err != nil {
		return err
	}
	return c.Err()
}

// Close frees the communicator, broken or not. Its work must be done, so first Wait on any stream but the PE's own. It
// waits for no other PE, and the heap's memory is reused once every PE of the job has closed its communicator. Closing
// twice is harmless.
func (c *Communicator) Close() error { return c.life.Close() }

// routes say where a team's members are, as one of them sees it.
type routes struct {
	machineCount         int
	firstNear, nearRanks int // the members on its own machine
	// gateways has a bit for the member of each other machine that receives this member's shared messages.
	gateways [abi.MaxPEs / 32]uint32
}

// newRoutes returns the routes of PE me, which are empty if it is not a member.
func newRoutes(team shmem.Team, me int, machines []control.Machine) (r routes) {
	rank, end := team.Rank(me), 0
	for _, machine := range machines {
		first := end
		for rank >= 0 && end < team.Size && machine.Has(team.PE(end)) {
			end++
		}
		if first == end {
			continue
		}
		if r.machineCount++; machine.Has(me) {
			r.firstNear, r.nearRanks = first, end-first
		} else {
			gateway := first + rank%(end-first)
			r.gateways[gateway/32] |= 1 << (gateway % 32)
		}
	}
	return r
}

func (r *routes) multinode() bool { return r.machineCount > 1 }

func (r *routes) isNear(rank int) bool { return r.firstNear <= rank && rank < r.firstNear+r.nearRanks }

func (r *routes) isGateway(rank int) bool { return r.gateways[rank/32]>>(rank%32)&1 != 0 }

// gatewayOf returns the near member whose heap has a rank's shared messages.
func (r *routes) gatewayOf(rank int) int {
	if r.isNear(rank) {
		return rank
	}
	return r.firstNear + rank%r.nearRanks
}
