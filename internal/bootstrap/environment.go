package bootstrap

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	rankVariable = "MOESHMEM_RANK"
	sizeVariable = "MOESHMEM_PES"
	jobVariable  = "MOESHMEM_JOB"

	slurmNodesVariable = "SLURM_STEP_NODELIST"

	// Slurm numbers its batch, extern and interactive shells from here up, or below zero when signed.
	firstSlurmShellStep = 0xfffffff0
)

// FromEnvironment reads the identity that a launcher left in the environment; found is false if none
// did. Launchers nest, so it tries the innermost first: ours, torchrun, Open MPI, then Slurm.
func FromEnvironment(getenv func(string) string) (id Identity, found bool, err error) {
	defer prefixError(&err)
	env := &environment{get: getenv}
	switch {
	case env.has(rankVariable):
		id = env.identity("moeshmem", rankVariable, sizeVariable, rankVariable)
		id.Job = env.job(jobVariable)
		if env.has(addressVariable) {
			id.Address = env.address(addressVariable, "")
		}
	case env.has("RANK") && env.has("WORLD_SIZE"):
		id = env.identity("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK")
		id.Job = env.job("MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
		if env.spansHosts("LOCAL_WORLD_SIZE", id.Size) {
			// Each machine has its own torchrun, which may spell the master's name its own way, and counts its own restarts.
			id.Job = env.job("MASTER_PORT", "TORCHELASTIC_RUN_ID")
			id.Address = env.address("MASTER_ADDR", getenv("MASTER_PORT"))
		}
	case env.has("OMPI_COMM_WORLD_RANK"):
		id = env.identity("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK")
		name := env.firstSet("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")
		// Version 4's job ids come from a 16-bit hash; its random transport key keeps jobs apart.
		id.Job = env.job(name, "OMPI_MCA_orte_precondition_transports")
		if env.spansHosts("OMPI_COMM_WORLD_LOCAL_SIZE", id.Size) {
			id.Address = env.address("MASTER_ADDR", getenv(name))
		}
	case env.inSlurmStep():
		id = env.identity("srun", "SLURM_PROCID", env.firstSet("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"), "SLURM_LOCALID")
		id.Job = env.job("SLURM_JOB_ID", env.slurmStepVariable())
		if nodes := env.firstSet("SLURM_STEP_NUM_NODES", "SLURM_NNODES"); env.has(nodes) && env.number(nodes, 1, math.MaxInt32) > 1 {
			id.Address = env.address(slurmNodesVariable, getenv("SLURM_JOB_ID")+"."+getenv(env.slurmStepVariable()))
		}
	default:
		return Identity{}, false, nil
	}
	if id.Address != "" && !isLoopback(hostOf(id.Address)) {
		env.err = cmp.Or(env.err, checkSecret(getenv(jobVariable)))
	}
	if env.err != nil {
		return Identity{}, true, env.err
	}
	return id, true, nil
}

// checkSecret refuses a value of MOESHMEM_JOB that is plainly not random. A launcher's ids can be guessed,
// and whoever has the token can join the job and write to its memory. The error does not show the value.
func checkSecret(secret string) error {
	const leastLength, leastDistinct = 16, 6
	characters := []byte(secret)
	slices.Sort(characters)
	fault := fmt.Sprintf("has only %d characters", len(secret))
	switch {
	case secret == "":
		fault = "is not set"
	case len(secret) < leastLength:
	case len(slices.Compact(characters)) < leastDistinct:
		fault = "only repeats a few characters"
	default:
		return nil
	}
	return fmt.Errorf("a job that other machines can reach needs a random secret of %d characters or more, but %s %s: run "+
		"`export %[2]s=$(openssl rand -hex 16)` once, and give every rank that value (with mpirun, -x %[2]s)", leastLength, jobVariable, fault)
}

// environment reads variables and keeps the first error.
type environment struct {
	get func(string) string
	err error
}

func (e *environment) failf(format string, args ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf(format, args...))
}

func (e *environment) has(name string) bool { return e.get(name) != "" }

func (e *environment) firstSet(name, fallback string) string {
	if !e.has(name) && e.has(fallback) {
		return fallback
	}
	return name
}

func (e *environment) number(name string, low, high int) int {
	n, err := strconv.Atoi(e.get(name))
	if err != nil || n < low || n > high {
		e.failf("%s=%q is invalid: set it to a whole number from %d to %d", name, e.get(name), low, high)
	}
	return n
}

func (e *environment) identity(launcher, rank, size, localRank string) Identity {
	id := Identity{Launcher: launcher, Size: e.number(size, 1, maxRanks)}
	id.Rank = e.number(rank, 0, id.Size-1)
	id.LocalRank = e.number(e.firstSet(localRank, rank), 0, id.Size-1)
	return id
}

// job joins the values of the variables that tell one job from another. MOESHMEM_JOB counts under any
// launcher, since the launcher's own variables may be the same for two jobs.
func (e *environment) job(required string, optional ...string) string {
	if !e.has(required) {
		e.failf("%s is not set: give it one value for all ranks, unique to this job", required)
	}
	values := []string{e.get(required)}
	for _, name := range append(optional, jobVariable) {
		if e.has(name) && name != required {
			values = append(values, e.get(name))
		}
	}
	return strings.Join(values, "/")
}

// spansHosts trusts the launcher's count of the ranks here. Without one, an address shows what the user means.
func (e *environment) spansHosts(localSize string, size int) bool {
	if !e.has(localSize) {
		return e.has(addressVariable)
	}
	return e.number(localSize, 1, size) < size
}

// address returns where rank 0 listens: where the user says, or else the launcher's variable.
// The default port comes from the launcher's name for the job, so a rank with a wrong token finds out.
func (e *environment) address(launchers, jobName string) string {
	variable := e.firstSet(addressVariable, launchers)
	text := strings.TrimSpace(e.get(variable))
	if text == "" {
		e.failf("the job spans machines, but %s is not set: set it on all ranks to the name or address of rank 0's machine "+
			"(with mpirun, -x %[1]s=host)", addressVariable)
	}
	if variable == slurmNodesVariable {
		text = firstSlurmNode(text)
	}
	address, err := parseAddress(variable, text, defaultPort(jobName))
	if err != nil {
		e.failf("%w", err)
	}
	return address
}

func (e *environment) slurmStepVariable() string { return e.firstSet("SLURM_STEP_ID", "SLURM_STEPID") }

// inSlurmStep tells srun's tasks from an sbatch or salloc shell, which has a rank and a size but no peers.
func (e *environment) inSlurmStep() bool {
	name := e.slurmStepVariable()
	if !e.has("SLURM_PROCID") || !e.has(name) {
		return false
	}
	step, err := strconv.ParseInt(e.get(name), 10, 64)
	if err != nil {
		e.failf("%s=%q is invalid: leave it as srun set it, or unset it to run alone", name, e.get(name))
		return true
	}
	return step >= 0 && step < firstSlurmShellStep
}
