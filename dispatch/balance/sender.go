package balance

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/shmem"
)

type put struct{ dst, src shmem.Buffer }

// sender is a goroutine that makes one PE's puts of a move. It has a context of its own, so on a GPU it holds up no step's stream.
type sender struct {
	stopped atomic.Bool
	done    chan struct{}
	err     error // may be read once done is closed
}

// startSender sends puts, which are by peer, in rounds. A round has up to limits bytes for each peer, and ends with a quiet.
func startSender(context *shmem.Context, puts [][]put, limits []int64) *sender {
	s := &sender{done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for more := true; more && s.err == nil && !s.stopped.Load(); { // pairs with the store in stop
			more = false
			for peer := 0; peer < len(puts) && s.err == nil; peer++ {
				puts[peer], s.err = sendSome(context, puts[peer], peer, limits[peer])
				more = more || len(puts[peer]) > 0
			}
			s.err = cmp.Or(s.err, context.Quiet())
		}
	}()
	return s
}

// sendSome starts about limit bytes of puts, and returns the rest. It cuts no long put into short ones, which would be stores.
func sendSome(context *shmem.Context, puts []put, peer int, limit int64) ([]put, error) {
	shortest := limit / 4
	for len(puts) > 0 && limit >= shortest {
		p, bytes := puts[0], puts[0].src.Len()
		if rest := bytes - limit; rest >= shortest {
			bytes = limit &^ (heap.MinAlign - 1)
			puts[0] = put{p.dst.Slice(bytes, p.dst.Len()-bytes), p.src.Slice(bytes, p.src.Len()-bytes)}
		} else {
			puts = puts[1:]
		}
		if err := context.PutNBI(p.dst, p.src.Slice(0, bytes), peer); err != nil {
			return nil, err
		}
		limit -= bytes
	}
	return puts, nil
}

// await waits a while for the puts to complete.
func (s *sender) await(wait time.Duration) (done bool, err error) {
	select {
	case <-s.done:
	case <-time.After(wait):
	}
	select {
	case <-s.done:
		return true, s.err
	default:
		return false, nil
	}
}

// stop returns at the end of the round, whose waits have deadlines.
func (s *sender) stop() {
	s.stopped.Store(true) // pairs with the load in startSender
	<-s.done
}
