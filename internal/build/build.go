// Package build says which moeshmem this is. Processes that share memory must be
// the same one, as they would otherwise misread each other's layouts.
package build

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"runtime/debug"

	"github.com/moeshmem/moeshmem/kernels"
	collective "github.com/moeshmem/moeshmem/shmem/collective/objects"
)

const module = "github.com/moeshmem/moeshmem"

// Between releases the version depends on how a program was built, not on what from.
var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

// Describe gives the release, and a checksum of all code objects, which follows
// the layouts and the protocol between releases too.
func Describe() string {
	info, _ := debug.ReadBuildInfo()
	return describe(info, []byte(kernels.Digests()+collective.Digests))
}

func describe(info *debug.BuildInfo, code []byte) string {
	release := "an unreleased version"
	if info != nil {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && releaseVersion.MatchString(m.Version) {
				release = m.Version
			}
		}
	}
	return fmt.Sprintf("%s (device code %08x)", release, crc32.ChecksumIEEE(code))
}
