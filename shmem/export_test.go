package shmem

// PretendVersion has later calls of Init say that this process runs another version.
func PretendVersion(version string) { describeBuild = func() string { return version } }
