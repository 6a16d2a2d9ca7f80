package kernels

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// ObjectIn returns objects/PROGRAM.TARGET from files, for an architecture such as sm_90 or gfx942.
func ObjectIn(files fs.FS, program, arch string) ([]byte, error) {
	target := arch + ".co"
	// The driver compiles PTX for any later GPU.
	if version, err := strconv.Atoi(strings.TrimPrefix(arch, "sm_")); err == nil && version >= 90 {
		target = "sm_90.ptx"
	}
	image, err := fs.ReadFile(files, "objects/"+program+"."+target)
	if err != nil {
		return nil, fmt.Errorf("there are no kernels for %s: use gfx942, gfx950, sm_90 or later, or the CPU back end", arch)
	}
	return image, nil
}
