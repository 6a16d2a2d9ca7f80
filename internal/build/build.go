// Package build describes this build of moeshmem. Processes that share memory must run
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

// Only a release's version is compared, since any other depends on how the program was built.
var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

var digests = kernels.Digests() + collective.Digests

// Describe gives the release, and a checksum of all code objects, which changes with the layouts and the protocol.
func Describe() string {
	info, _ := debug.ReadBuildInfo()
	return describe(info, []byte(digests))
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
