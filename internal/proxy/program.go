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

// engineProgram returns what to start as an engine. The program that loaded a library, Python say, is no use.
func findProgram() (string, error) {
	build, known := debug.ReadBuildInfo()
	if !known || !slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && (s.Value == "c-shared" || s.Value == "c-archive")
	}) {
		return "/proc/self/exe", nil
	}
	library, err := fileMappedAt(reflect.ValueOf(fileMappedAt).Pointer())
	if err != nil {
		return "", fmt.Errorf("sdma: finding the library's folder: %w", err)
	}
	program, err := exec.LookPath(filepath.Join(filepath.Dir(library), programName))
	if err != nil {
		return "", fmt.Errorf("sdma: %w: put %s beside the library, as `make install` does", err, programName)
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
