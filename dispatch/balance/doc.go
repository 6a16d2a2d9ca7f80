// Package balance evens out the load on the PEs, by moving and replicating experts while a model serves.
//
// A slot is room for one expert's weights. An exchange is made with the slots as its experts, and tokens reach them
// through a table of each expert's replicas. [Plan] decides which expert each slot holds, and needs no PE. A [Balancer]
// keeps one layer's table and load counters, and moves its weights. docs/balance.md has an example.
package balance
