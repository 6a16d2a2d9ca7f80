// Package rocm reaches the parts of AMD's stack that lie beneath HIP: ROCr (the
// HSA runtime), the kernel driver KFD, and its topology. With them it makes SDMA
// queues that a kernel can drive, and a queue for kernels that HIP cannot hold up.
package rocm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moeshmem/moeshmem/internal/dl"
)

// HIPSonames returns the names of HIP's library, newest first. They include
// ROCm 5's, so that an old installation is not taken for none.
func HIPSonames() (names []string) {
	const oldest, newest = 5, 15
	for major := newest; major >= oldest; major-- {
		names = append(names, fmt.Sprintf("libamdhip64.so.%d", major))
	}
	return append(names, "libamdhip64.so")
}

// OpenHIP loads HIP. A copy that the process has already, such as PyTorch's, comes
// first: two runtimes would not know each other's streams and memory.
func OpenHIP() (library uintptr, name string, err error) {
	names := HIPSonames()
	if library, name = dl.Find(names); library != 0 {
		return library, name, nil
	}
	folders := []string{"", "/opt/rocm/lib"}
	if root := os.Getenv("ROCM_PATH"); root != "" {
		folders = slices.Insert(folders, 0, filepath.Join(root, "lib"))
	}
	var broken error
	for _, folder := range folders {
		for _, soname := range names {
			name = filepath.Join(folder, soname)
			if library, err = dl.Open(name); err == nil {
				return library, name, nil
			}
			if _, statErr := os.Stat(name); statErr == nil && folder != "" {
				broken = cmp.Or(broken, fmt.Errorf("%s cannot be loaded (%w): repair ROCm's installation", name, err))
			}
		}
	}
	if _, statErr := os.Stat(kfdPath); statErr == nil {
		broken = cmp.Or(broken, fmt.Errorf("%s exists but libamdhip64.so cannot be found: install ROCm 6 or later, or set ROCM_PATH", kfdPath))
	}
	return 0, "", cmp.Or(broken, os.ErrNotExist)
}
