package job

// FreeKeptHeaps frees the heaps that no peer maps, and returns how many are left.
func FreeKeptHeaps() (int, error) {
	err := freeKeptHeaps()
	return len(keptHeaps.all), err
}
