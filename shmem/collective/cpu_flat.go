package collective

import "github.com/moeshmem/moeshmem/internal/abi"

// runFlat stages plain data, unlike the kernel: here the header is sent after the data, and so serves as its flag.
func (r *cpuRunner) runFlat(call *call, dst, src []byte) {
	p, half := call.flat, r.mail+r.layout.flat+int64(r.epoch%2)*8*r.layout.flatWords
	if p.parts > 0 {
		copy(r.heaps[r.rank][half:], src)
	}
	if !r.exchangeHeaders(call) {
		return
	}
	rows := r.rows[:p.sources]
	for i := range rows {
		rows[i] = r.heaps[p.first+i][half+int64(p.part)*call.chunk:][:call.chunk]
	}
	if call.reduction() != abi.ReduceNone {
		r.reducer.reduce(call, dst, rows)
	} else {
		for i, row := range rows {
			copy(dst[int64(i)*call.chunk:], row)
		}
	}
}
