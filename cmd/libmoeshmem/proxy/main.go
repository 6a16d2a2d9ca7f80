// Moeshmem-engine is the proxy process of programs that use the C library, which starts it.
package main

import (
	"fmt"
	"os"

	_ "github.com/moeshmem/moeshmem/internal/proxy" // in a proxy process, its init serves and never returns
)

func main() {
	fmt.Fprintln(os.Stderr, "moeshmem-engine is started by libmoeshmem.so, and belongs in the same folder")
	os.Exit(2)
}
