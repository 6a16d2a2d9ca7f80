package dispatch

import "github.com/moeshmem/moeshmem/shmem"

// Peers write and read a lane's memory while a call runs, so the caller's buffers must lie elsewhere.

func within(part, whole shmem.Buffer) bool {
	offset := part.Address() - whole.Address()
	return part.Len() <= whole.Len() && offset <= uint64(whole.Len()-part.Len())
}

func sameStart(a, b shmem.Buffer) bool { return a.Address() == b.Address() }

func (ex *Exchange) refuseOverlap(name string, b shmem.Buffer) error {
	return ex.refuse("%s, at %#x, overlaps the exchange's own buffers, which the call or a peer would overwrite: pass other memory", name, b.Address())
}

// checkRead refuses a buffer that a call reads, if it lies in the lane.
func (l *lane) checkRead(name string, b shmem.Buffer) error {
	if b.Overlaps(l.memory) {
		return l.exchange.refuseOverlap(name, b)
	}
	return nil
}

// checkSent is checkRead for a dispatch, which leaves the lane's results alone.
func (l *lane) checkSent(name string, b shmem.Buffer) error {
	if within(b, l.batch.Results) {
		return nil
	}
	return l.checkRead(name, b)
}

// checkWritten refuses a buffer that a call writes, if it lies in the exchange. Only another lane's results are the caller's to write.
func (l *lane) checkWritten(name string, b shmem.Buffer) error {
	ex := l.exchange
	if !b.Overlaps(ex.shared) {
		return nil
	}
	for _, other := range ex.lanes {
		if other != l && within(b, other.batch.Results) {
			return nil
		}
	}
	return ex.refuseOverlap(name, b)
}

// checkReplaced is checkWritten for a buffer that may be left as the lane gave it.
func (l *lane) checkReplaced(name string, b, own shmem.Buffer) error {
	if sameStart(b, own) {
		return nil
	}
	return l.checkWritten(name, b)
}

// checkReturned checks where a combine's results lie. The rows that came may go back as they are.
func (l *lane) checkReturned(b *Batch) error {
	ex := l.exchange
	echoed := sameStart(b.Results, l.batch.Rows) && ex.plan.RowBytes == ex.plan.OutputBytes
	if !echoed && !l.ownsResults(b) && b.Results.Overlaps(l.memory) {
		return ex.refuseOverlap("Batch.Results", b.Results)
	}
	if sameStart(b.ResultWeights, l.batch.Weights) {
		return nil
	}
	return l.checkRead("Batch.ResultWeights", b.ResultWeights)
}
