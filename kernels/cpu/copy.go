package cpu

const (
	// copyChunk bounds one call into assembly, which cannot be preempted. It is
	// also under the 1 MiB from which the built-in copy may bypass the cache.
	copyChunk = 512 << 10
	// A copy that is longer than maxCachedBytes is likely part of work that outgrows the cache.
	maxCachedBytes = 2 << 20
	// scatterChunk is small enough to stay in cache between destinations.
	scatterChunk = 32 << 10
)

// Copy copies src to dst, and leaves dst in the cache. They must not overlap.
func Copy(dst, src []byte) {
	n := min(len(dst), len(src))
	for start := 0; start < n; start += copyChunk {
		end := min(start+copyChunk, n)
		if n <= maxCachedBytes {
			copyCached(dst[start:end], src[start:end])
		} else {
			copy(dst[start:end], src[start:end])
		}
	}
}

// Stream copies src to dst with non-temporal stores, for data that outgrows the
// cache. They must not overlap. It ends with a fence, so a flag stored
// afterwards is never seen before the data.
func Stream(dst, src []byte) {
	n := min(len(dst), len(src))
	for start := 0; start < n; start += copyChunk {
		end := min(start+copyChunk, n)
		copyStreaming(dst[start:end], src[start:end])
	}
	fenceStreams()
}

// Scatter copies src to each of dsts, and reads it from memory once. It stores
// as Stream does when streaming is set, with one fence for all, and otherwise
// as Copy does. No two of the slices may overlap.
func Scatter(dsts [][]byte, src []byte, streaming bool) {
	n := shortest(len(src), dsts)
	for start := 0; start < n; start += scatterChunk {
		end := min(start+scatterChunk, n)
		if streaming {
			for _, dst := range dsts {
				copyStreaming(dst[start:end], src[start:end])
			}
		} else if rest := scatterVector(dsts, src, start, end); rest < end {
			for _, dst := range dsts {
				copyCached(dst[rest:end], src[rest:end])
			}
		}
	}
	if streaming {
		fenceStreams()
	}
}
