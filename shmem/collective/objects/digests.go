// Package objects lets start-up compare the collectives' code objects, in a program that need not hold them.
package objects

import _ "embed"

// Digests has a line for each object, which `make kernels` writes.
var Digests = ordinary + elastic + transfers

var (
	//go:embed collective.sha256
	ordinary string
	//go:embed elastic.sha256
	elastic string
	//go:embed transfers.sha256
	transfers string
)
