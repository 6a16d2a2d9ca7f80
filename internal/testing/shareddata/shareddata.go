// Package shareddata lets tests find the public data that is kept outside the
// repository. Only tests may import it.
package shareddata

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

const folderVariable = "MOESHMEM_SHARED_DATA"

// Path returns a path under the data folder, and skips the test if nothing is
// there. The folder is $MOESHMEM_SHARED_DATA, or else ../shared/data beside
// the module root.
func Path(t testing.TB, elem ...string) string {
	t.Helper()
	folder, err := dataFolder()
	if err != nil {
		t.Fatalf("finding the shared data: %v", err)
	}
	path := filepath.Join(folder, filepath.Join(elem...))
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is missing; set %s to the folder that holds the shared data", path, folderVariable)
	} else if err != nil {
		t.Fatalf("reading the shared data: %v", err)
	}
	return path
}

func dataFolder() (string, error) {
	if folder := os.Getenv(folderVariable); folder != "" {
		return folder, nil
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, "..", "shared", "data"), nil
		}
	}
	return "", errors.New("no go.mod above the working directory; set " + folderVariable)
}
