package dispatch

import "github.com/moeshmem/moeshmem/shmem"

// Peers write and read a lane's memory while a call runs, so the caller's buffers must lie elsewhere.

func (ex *Exchange) overlaps(a, b shmem.Buffer) bool {
	first, second := ex.address(a), ex.address(b)
	return max(first, second) < min(first+uint64(a.Len()), second+uint64(b.Len()))
}

func (ex *Exchange) within(part, whole shmem.Buffer) bool {
	offset := ex.address(part) - ex.address(whole)
	return part.Len() <= whole.Len() && offset <= uint64(whole.Len()-part.Len())
}

func (ex *Exchange) sameStart(a, b shmem.Buffer) bool { return ex.address(a) == ex.address(b) }

func (ex *Exchange) refuseOverlap(name string, b shmem.Buffer) error {
	return ex.refuse("%s, at %#x, overlaps the exchange's own buffers, which the call or a peer would overwrite: pass other memory", name, ex.address(b))
}

// checkRead refuses a buffer that a call reads, if it lies in the lane.
func (l *lane) checkRead(name string, b shmem.Buffer) error {
	if l.exchange.overlaps(b, l.memory) {
		return l.exchange.refuseOverlap(name, b)
	}
	return nil
}

// checkSent is checkRead for a dispatch, which leaves the lane's results alone.
func (l *lane) checkSent(name string, b shmem.Buffer) error {
	if l.exchange.within(b, l.batch.Results) {
		return nil
	}
	return l.checkRead(name, b)
}

// checkWritten refuses a buffer that a call writes, if it lies in the exchange. Only another lane's results are the caller's to write.
func (l *lane) checkWritten(name string, b shmem.Buffer) error {
	ex := l.exchange
	if !ex.overlaps(b, ex.shared) {
		return nil
	}
	for _, other := range ex.lanes {
		if other != l && ex.within(b, other.batch.Results) {
			return nil
		}
	}
	return ex.refuseOverlap(name, b)
}

// checkReplaced is checkWritten for a buffer that may be left as the lane gave it.
func (l *lane) checkReplaced(name string, b, own shmem.Buffer) error {
	if l.exchange.sameStart(b, own) {
		return nil
	}
	return l.checkWritten(name, b)
}

// checkReturned checks where a combine's results lie. The rows that came may go back as they are.
func (l *lane) checkReturned(b *Batch) error {
	ex := l.exchange
	echoed := ex.sameStart(b.Results, l.batch.Rows) && ex.plan.rowBytes == ex.plan.outputBytes
	if !echoed && !l.ownsResults(b) && ex.overlaps(b.Results, l.memory) {
		return ex.refuseOverlap("Batch.Results", b.Results)
	}
	if ex.sameStart(b.ResultWeights, l.batch.Weights) {
		return nil
	}
	return l.checkRead("Batch.ResultWeights", b.ResultWeights)
}
