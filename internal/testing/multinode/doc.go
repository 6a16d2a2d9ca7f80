// Package multinode tests jobs of two hosts with two PEs each. `make test-multinode` runs
// it on the first of the network namespaces that bin/hosts makes.
package multinode
