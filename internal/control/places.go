package control

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// In an elastic job a place outlives its process. Whoever has a place locks a byte of the control block's file, and its
// proxy process another. Linux drops a lock when its process ends or closes the file, and a forked child has none. So the
// locks show the monitors who has died, and a successor that nothing of the old process can write any more.

func placeLock(pe int) int64 { return 1 + int64(pe) }

func proxyLock(pe int) int64 { return placeLock(abi.MaxPEs + pe) }

// ProxyLock returns the byte that this PE's proxy process must lock. The file is nil unless the job is elastic.
func (p *PE) ProxyLock() (file *os.File, offset int64) { return p.places, proxyLock(p.Me) }

// HoldPlace locks this PE's place until any descriptor of file is closed. It waits until ctx ends for the
// processes that had the place before.
func (p *PE) HoldPlace(ctx context.Context, file *os.File) error {
	for {
		pid, held := shm.LockHolder(file, proxyLock(p.Me))
		if !held {
			pid, held = shm.LockHolder(file, placeLock(p.Me))
		}
		if !held {
			break
		}
		if ctx.Err() != nil {
			return &bootstrap.HeldError{Process: fmt.Sprint(pid)}
		}
		time.Sleep(time.Millisecond)
	}
	if err := shm.Lock(file, placeLock(p.Me)); err != nil {
		return fmt.Errorf("shmem: locking the job's shared memory: %w", err)
	}
	p.places = file
	p.slot(p.Me).pid.Store(int32(unix.Getpid())) // pairs with the load in isVacant
	return nil
}

// isVacant says whether no process has a near place. A process cannot see its own locks.
func (pl *Plane) isVacant(pe int) bool {
	_, held := shm.LockHolder(pl.places, placeLock(pe))
	return !held && int(pl.slot(pe).pid.Load()) != unix.Getpid()
}

// BeginWithout starts the job with some places empty.
func (p *PE) BeginWithout(empty abi.PESet) {
	p.block.excluded.AddAll(empty)
	p.membership.Store(&Membership{Excluded: empty})
}

// BeginAlone starts a process that has taken a place of a running job. It is excluded, and until it is admitted its
// collective calls involve no other PE. It must hold the place, and have no monitor yet.
func (p *PE) BeginAlone() {
	own := p.slot(p.Me)
	own.request.Store(0) // pairs with the load in Joining
	own.alone.Store(true)
	p.away.Store(true)
	p.alone.Store(true)
	p.block.excluded.Add(p.Me)
	p.membership.Store(&Membership{Excluded: Without(p.everyone(), SetOf(p.Me))})
	words := shm.View[uint64](shm.BytesOf(p.liveness()))
	for i := range words {
		atomic.StoreUint64(&words[i], 0)
	}
	p.wakeAll()
}

// Alone says whether this PE is a new process that has not been admitted yet.
func (p *PE) Alone() bool { return p.alone.Load() } // pairs with the store in enter

// News is what a machine with no survivors needs to catch up with the job.
type News struct {
	Admission uint64 // the generation of the last
	Excluded  abi.PESet
}

// News returns what this PE's machine knows.
func (p *PE) News() News {
	return News{p.block.admissions.done.Load(), p.block.excluded.load()} // these pair with the stores in admit
}

// BeginMachine fills in a new control block, all of whose places are empty.
func (p *PE) BeginMachine(news News) {
	news.Excluded = Union(news.Excluded, p.Home.Set())
	p.block.excluded.AddAll(news.Excluded)
	p.CatchUp(news)
}

// CatchUp takes in a survivor's news, if this machine has none of its own, and may have missed a welcome.
func (p *PE) CatchUp(news News) {
	if excluded := p.block.excluded.load(); Empty(Without(p.Home.Set(), Common(excluded, news.Excluded))) {
		p.block.admit(welcome{Sequence: news.Admission << generationShift, Excluded: news.Excluded}, Without(excluded, news.Excluded))
	}
}

// Contact says which process has a place, and where it listens for other machines.
type Contact struct {
	// Since grows with each process that has the place, and MachineSince with each control block that its machine has had.
	Since, MachineSince uint64
	Addresses           string
}

// sharedContact is a Contact in the block. PEs that hear of a process at once write the same bytes.
type sharedContact struct {
	since, machineSince atomic.Uint64
	addresses           [bootstrap.MaxAddressBytes]byte
}

// Contact returns the latest that this machine knows of a place. It is zero for one that was never taken.
func (pl *Plane) Contact(pe int) Contact {
	c := &pl.block.contacts[pe]
	return Contact{c.since.Load(), c.machineSince.Load(), unix.ByteSliceToString(c.addresses[:])} // these pair with NoteContact
}

// NoteContact records a contact, unless this machine knows of that one or a later one.
func (pl *Plane) NoteContact(pe int, contact Contact) {
	if c := &pl.block.contacts[pe]; contact.Since > c.since.Load() {
		var addresses [len(c.addresses)]byte
		copy(addresses[:], contact.Addresses)
		c.addresses = addresses
		c.machineSince.Store(contact.MachineSince)
		c.since.Store(contact.Since) // pairs with the load in Contact
	}
}

// ShareContact tells the other machines of a place's contact.
func (pl *Plane) ShareContact(pe int) {
	c := pl.Contact(pe)
	pl.remote.send(header{Kind: kindContact, Number: c.Since, PE: int32(pe)}, append(shm.BytesOf(&c.MachineSince), c.Addresses...), AnyPE)
}
