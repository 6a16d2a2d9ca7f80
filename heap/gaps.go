package heap

import (
	"cmp"
	"slices"
)

// gap is the free range [start, end).
type gap struct{ start, end uint64 }

func (g gap) size() uint64 { return g.end - g.start }

// gapList is the free space, sorted by offset. No gap is empty and no two touch.
type gapList []gap

// search returns the index of the first gap at or after offset, and whether it starts at offset.
func (l gapList) search(offset uint64) (int, bool) {
	return slices.BinarySearchFunc(l, offset, func(g gap, offset uint64) int { return cmp.Compare(g.start, offset) })
}

// measure returns the size of all gaps together, and of the largest.
func (l gapList) measure() (total, largest uint64) {
	for _, g := range l {
		total, largest = total+g.size(), max(largest, g.size())
	}
	return total, largest
}

// add frees a range and joins it with the gaps it touches.
func (l *gapList) add(offset, size uint64) {
	if size == 0 {
		return
	}
	gaps, joined := *l, gap{offset, offset + size}
	from, _ := gaps.search(offset)
	to := from
	if to < len(gaps) && gaps[to].start == joined.end {
		joined.end = gaps[to].end
		to++
	}
	if from > 0 && gaps[from-1].end == joined.start {
		from--
		joined.start = gaps[from].start
	}
	*l = slices.Replace(gaps, from, to, joined)
}

// takeFirstFit removes the lowest free range of this size and alignment.
func (l *gapList) takeFirstFit(size, align uint64) (offset uint64, ok bool) {
	for i, g := range *l {
		// Compare lengths: an end offset could overflow.
		padding := -g.start & (align - 1)
		if padding <= g.size() && size <= g.size()-padding {
			l.cut(i, g.start+padding, size)
			return g.start + padding, true
		}
	}
	return 0, false
}

// takeAt removes size bytes from offset on, if they are all free.
func (l *gapList) takeAt(offset, size uint64) bool {
	i, found := l.search(offset)
	if !found {
		i--
	}
	if i < 0 || (*l)[i].end < offset || (*l)[i].end-offset < size {
		return false
	}
	l.cut(i, offset, size)
	return true
}

// cut removes a range that lies within gap i.
func (l *gapList) cut(i int, offset, size uint64) {
	sides := []gap{{(*l)[i].start, offset}, {offset + size, (*l)[i].end}}
	*l = slices.Replace(*l, i, i+1, slices.DeleteFunc(sides, func(g gap) bool { return g.size() == 0 })...)
}
