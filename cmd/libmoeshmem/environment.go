package main

// #include "bridge.h"
import "C"

import (
	"os"
	"strings"
	"unsafe"
)

// adoptEnvironment brings Go's copy of the environment, made when the library was loaded, up to
// date. Settings are read from it, and an engine inherits CUDA_VISIBLE_DEVICES through it.
func adoptEnvironment() error {
	current := map[string]string{}
	for entry := C.bridge_environment(); entry != nil && *entry != nil; {
		if name, value, found := strings.Cut(C.GoString(*entry), "="); found && name != "" {
			current[name] = value
		}
		entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry)))
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, kept := current[name]; !kept {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	for name, value := range current {
		if old, set := os.LookupEnv(name); !set || old != value {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}
