package shm

import "github.com/klauspost/cpuid/v2"

var lastCacheBytes = int64(max(cpuid.CPU.Cache.L3, 8<<20))

// OutgrowsCache says whether writing this much should go around the cache, since
// most of it would be evicted before it is read.
func OutgrowsCache(bytes int64) bool { return bytes > lastCacheBytes/4 }
