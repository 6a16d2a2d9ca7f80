package proxy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
)

const programName = "moeshmem-engine"

// findProgram returns the program to start as a proxy. A Go program starts itself. The C library cannot start its host
// program, such as Python, and uses moeshmem-engine from its own folder.
func findProgram() (string, error) {
	build, known := debug.ReadBuildInfo()
	if !known || !slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && (s.Value == "c-shared" || s.Value == "c-archive")
	}) {
		return "/proc/self/exe", nil
	}
	library, err := fileMappedAt(reflect.ValueOf(fileMappedAt).Pointer())
	if err != nil {
		return "", fmt.Errorf("proxy: finding the library's folder: %w", err)
	}
	program, err := exec.LookPath(filepath.Join(filepath.Dir(library), programName))
	if err != nil {
		return "", fmt.Errorf("proxy: %w: put %s beside the library, as `make install` does", err, programName)
	}
	return program, nil
}

func fileMappedAt(address uintptr) (string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
		if path := strings.IndexByte(line, '/'); err == nil && path >= 0 && start <= address && address < end {
			return strings.TrimSuffix(line[path:], "\n"), nil
		}
	}
	return "", fmt.Errorf("no file is mapped at %#x", address)
}
