package shm

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/size"
)

// Mappings ask for huge pages, which make long copies faster. But one touched byte makes a whole
// huge page resident, so memory that is mostly left alone must ask for small ones.

// SetSparse gives the untouched parts of memory small pages or, if it is not sparse, huge ones again.
func SetSparse(memory []byte, sparse bool) {
	advice := unix.MADV_HUGEPAGE
	if sparse {
		advice = unix.MADV_NOHUGEPAGE
	}
	_ = unix.Madvise(wholePages(memory), advice) // a kernel that refuses has no huge pages
}

func wholePages(memory []byte) []byte {
	start, page := Address(memory), uint64(os.Getpagesize())
	if first, end := size.RoundUp(start, page), (start+uint64(len(memory)))/page*page; first < end {
		return memory[first-start : end-start]
	}
	return nil
}

// Discard frees the pages of memory, which no device may have pinned.
func Discard(memory []byte) error {
	whole := wholePages(memory)
	// MADV_REMOVE works only on shared memory, where MADV_DONTNEED would leave the pages in their file.
	if unix.Madvise(whole, unix.MADV_REMOVE) == nil {
		return nil
	}
	return unix.Madvise(whole, unix.MADV_DONTNEED)
}

// Segments is Count equal parts of memory, each Bytes long, of which only the first Used bytes are touched.
type Segments struct{ Count, Bytes, Used int64 }

// Sparse says that huge pages would make over twice the used bytes resident.
func (s Segments) Sparse() bool { return min(s.Bytes, s.Used+hugePageBytes()) > 2*s.Used }

// Resident bounds the memory that the used bytes take in pages of a size, with their page tables.
func (s Segments) Resident(pageBytes int64) int64 {
	if s.Used == 0 {
		return 0
	}
	const entryBytes = 8
	small := int64(os.Getpagesize())
	tables := min(s.Bytes, s.Used+small/entryBytes*small) / small * entryBytes
	return s.Count * (min(s.Bytes, s.Used+pageBytes) + tables)
}

// PageBytes returns the size of the pages that this machine gives to memory from Private or, if shared, from Map.
func PageBytes(shared, sparse bool) int64 {
	setting := "enabled"
	if shared {
		setting = "shmem_enabled"
	}
	if mode := hugePageSetting(setting); sparse || mode == "" || strings.Contains(mode, "[never]") || strings.Contains(mode, "[deny]") {
		return int64(os.Getpagesize())
	}
	return hugePageBytes()
}

// hugePageBytes is 0 on a kernel without them.
var hugePageBytes = sync.OnceValue(func() int64 {
	bytes, _ := strconv.ParseInt(hugePageSetting("hpage_pmd_size"), 10, 64)
	return bytes
})

func hugePageSetting(name string) string {
	text, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/" + name)
	return strings.TrimSpace(string(text))
}

var lastCacheBytes = int64(max(cpuid.CPU.Cache.L3, 8<<20))

// OutgrowsCache says whether writing this much should go around the cache, since
// most of it would be evicted before it is read.
func OutgrowsCache(bytes int64) bool { return bytes > lastCacheBytes/4 }
