// Package dl loads shared libraries without cgo.
package dl

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
)

// Open loads a library. Its error is os.ErrNotExist too if the library itself is absent, and not just one that it needs.
func Open(name string) (uintptr, error) {
	// The loader keeps its message for each thread, and purego asks for it in a second call.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	library, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil && strings.Contains(err.Error(), name+": cannot open shared object file: No such file") {
		err = fmt.Errorf("%w: %w", os.ErrNotExist, err)
	}
	return library, err
}

// Find returns the first of the libraries that the process has loaded already, or 0.
func Find(names []string) (library uintptr, name string) {
	const rtldNoLoad = 4
	for _, name := range names {
		if library, err := purego.Dlopen(name, purego.RTLD_NOW|rtldNoLoad); err == nil {
			return library, name
		}
	}
	return 0, ""
}
